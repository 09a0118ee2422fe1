// The parts of the manual that are made from the Rust types and from `--help`.

/**
 * @typedef {{ description?: string, properties?: Record<string, Schema>, enum?: unknown[], const?: unknown,
 *   $ref?: string, anyOf?: Schema[], oneOf?: Schema[], allOf?: Schema[] }} Schema
 */

/** `<!-- keys: TYPE -->` takes all of a type's keys, and `<!-- keys: TYPE FIRST LAST -->` a run of them. */
const BLOCK = /^(<!-- (keys|help): (.*?) -->\n)[\s\S]*?^(<!-- end -->)/gm;

/**
 * The page with each marked block filled in.
 * @param {string} page
 * @param {Record<string, Schema>} types
 * @param {(...args: string[]) => string} printedBy runs the command
 */
export function filled(page, types, printedBy) {
  return page.replace(BLOCK, (_, start, kind, what, end) => {
    const [type, first, last] = what.split(' ');
    return `${start}${kind === 'keys' ? keyTable(types, type, first, last) : helpOfAll(printedBy)}\n${end}`;
  });
}

/**
 * A key with no description of its own, or with the same one, shares the row before it.
 * @param {Record<string, Schema>} types
 * @param {string} type
 * @param {string} [first]
 * @param {string} [last]
 */
function keyTable(types, type, first, last) {
  const all = Object.entries(types[type]?.properties ?? {});
  const place = (/** @type {string} */ key) => all.findIndex(([own]) => own === key);
  const keys = first && last ? all.slice(place(first), place(last) + 1) : all;
  if (keys.length === 0) throw new Error(`schema.json has no keys for "${[type, first, last].join(' ')}"`);

  /** @type {{ names: string[], meaning: string }[]} */
  const rows = [];
  for (const [name, schema] of keys) {
    const values = choices(schema, types).map((value) => `\`${value}\``);
    const meaning = `${schema.description?.replace(/\s+/g, ' ')}${values.length ? ` Values: ${values.join(', ')}.` : ''}`;
    const row = schema.description ? rows.find((own) => own.meaning === meaning) : rows.at(-1);
    if (row) row.names.push(`\`${name}\``);
    else rows.push({ names: [`\`${name}\``], meaning });
  }
  const lines = rows.map(({ names, meaning }) => `| ${names.join(', ')} | ${meaning.replaceAll('|', '\\|')} |`);
  return ['| Key | Meaning |', '|---|---|', ...lines].join('\n');
}

/**
 * The words that a key can be set to.
 * @param {Schema | undefined} schema
 * @param {Record<string, Schema>} types
 * @returns {string[]}
 */
function choices(schema, types) {
  if (!schema) return [];
  const inner = [schema.anyOf, schema.oneOf, schema.allOf, types[schema.$ref?.split('/').pop() ?? '']].flat();
  const own = [schema.enum, schema.const].flat().filter((value) => typeof value === 'string');
  return [...new Set([...own, ...inner.flatMap((branch) => choices(branch, types))])];
}

/**
 * @param {(...args: string[]) => string} printedBy
 * @param {string[]} command
 * @returns {string}
 */
function helpOfAll(printedBy, command = []) {
  const help = printedBy(...command, '-h').trim();
  const list = command.length === 0 ? help : (help.match(/^Commands:\n[\s\S]*?\n\n/m)?.[0] ?? '');
  const inner = [...list.matchAll(/^ {2}(?!help )([a-z]+) {2}/gm)].map(([, name]) => [...command, `${name}`]);
  const heading = command.length === 0 ? '' : `## ${command.join(' ')}\n\n`;
  return [`${heading}\`\`\`\n${help}\n\`\`\``, ...inner.map((own) => helpOfAll(printedBy, own))].join('\n\n');
}
