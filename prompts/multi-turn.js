// A promptfoo prompt function for examples/promptfooconfig.multiturn.yaml.

/**
 * @param {{ vars: { history?: { role: string, content: string }[], current_turn: string } }} context
 */
export default function multiTurn({ vars }) {
  const system = 'You help people find library books. Keep the filters of earlier turns unless the topic changes.';
  return [{ role: 'system', content: system }, ...(vars.history ?? []), { role: 'user', content: vars.current_turn }];
}
