import { onTestFinished } from 'vitest';
import { createFleet, scriptedEngine } from '../../src/testing/index.ts';

/** The ids of the statecharts whose transitions a transcript shows. */
const charts = ['leadership', 'scheduler', 'registry', 'candidate', 'target', 'agent', 'order', 'lease'];

/** Heartbeats, the handshake's proofs, the store's polling and logs would bury the protocol. */
const noise = /: (ping|pong|challenge|prove)\b|^the store takes (read|renew|acquire) |^\S+ logs: /;

/** A standby asks the store again and again, so the states inside `standby` are shown as one. */
const polling = /^(standby)\..*/;

/** The scheduler passes through this state at every change in the fleet. */
const passing = 'free.checking';

/** Such as `link.connected.live`, one for each parallel region. */
const leavesOf = (value) =>
  typeof value === 'string'
    ? [value]
    : Object.entries(value).flatMap(([name, inner]) => {
        const leaves = leavesOf(inner);
        return leaves.length > 0 ? leaves.map((leaf) => `${name}.${leaf}`) : [name];
      });

/** Turns inspection events into one line for each change of state. */
function transitionLines(write) {
  const states = new WeakMap();
  return ({ type, actorRef, snapshot }) => {
    const chart = actorRef.logic?.id;
    if (type !== '@xstate.snapshot' || !charts.includes(chart)) return;
    const before = states.get(actorRef);
    const after = leavesOf(snapshot.value).map((leaf) => leaf.replace(polling, '$1'));
    if (after.includes(passing)) return;
    states.set(actorRef, after);
    const entered = after.filter((leaf) => !before?.includes(leaf));
    if (entered.length === 0) return;
    const { name, generation } = snapshot.context;
    const subject = chart === 'candidate' ? generation : name;
    write(`[${[chart, subject].filter(Boolean).join(' ')}] ${entered.join(', ')}`);
  };
}

/**
 * A simulated fleet that writes down what happens in it.
 * Messages take no time, so their order follows from the protocol and not from the seed.
 */
export async function transcribe(title, options = {}) {
  const lines = [];
  const trace = (timed) => {
    const line = timed.replace(/^ *\d+ /, '').replace(/^(push \S+ fails): .*/s, '$1');
    if (!noise.test(line)) lines.push(`  ${line}`);
  };
  const inspect = transitionLines((line) => lines.push(`      ${line}`));
  const engine = () => scriptedEngine();
  const fleet = await createFleet({ latencyMs: 0, engine, trace, inspect, ...options });
  onTestFinished(() => fleet.close());
  let start = 0;

  return {
    fleet,
    /** Leaves out what has happened so far. */
    begin: () => void (start = lines.length),
    /** Leaves out the lines that match, among those that `run` causes. */
    async without(pattern, run) {
      const from = lines.length;
      await run();
      lines.push(...lines.splice(from).filter((line) => !pattern.test(line)));
    },
    explain: (text) => void lines.push('', ...text.split(/\n\s*/).map((line) => `# ${line}`)),
    /** Writes the command, all that follows from it at once, and what its caller is told. */
    async command(text, run) {
      lines.push(`$ ${text}`);
      const answer = await Promise.resolve(run()).then(resultOf, ({ code, phase, stack }) => {
        if (!phase) throw new Error(stack);
        return `${code}, in the phase ${phase}`;
      });
      await fleet.advance(0);
      if (answer) lines.push(`= ${answer}`);
    },
    text: () => [`# ${title}`, ...lines.slice(start), ''].join('\n'),
  };
}

function resultOf(result) {
  if (typeof result === 'string') return result;
  if (!result?.generation || !result.targets) return undefined;
  const { generation, targets, inDoubt } = result;
  return `generation ${generation}, swapped [${targets.join(', ')}], in doubt [${inDoubt.join(', ')}]`;
}
