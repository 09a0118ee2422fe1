// Hands promptfoo results that end close together in one turn of the event loop. Much of its work on
// a result, such as writing its log, is done once a turn, so a fast run takes less CPU this way.

const LONGEST_WAIT_MS = 10;

let running = 0;
/** @type {((value?: unknown) => void)[]} */
const held = [];
/** @type {NodeJS.Timeout | undefined} */
let timer;

/**
 * Settles as `work` does, once no other work is running or the longest wait is over.
 * @template T
 * @param {Promise<T>} work
 */
export async function batched(work) {
  running++;
  try {
    return await work;
  } finally {
    running--;
    await new Promise((resume) => {
      held.push(resume);
      if (running === 0) release();
      else timer ??= setTimeout(release, LONGEST_WAIT_MS);
    });
  }
}

function release() {
  clearTimeout(timer);
  timer = undefined;
  for (const resume of held.splice(0)) resume();
}
