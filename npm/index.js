// Named exports only: promptfoo looks names up on a default export when there is one.

export { expect, mcpUse, taskCompletion, userFidelity, workDone } from './assertions.js';
export { Provider } from './provider.js';
