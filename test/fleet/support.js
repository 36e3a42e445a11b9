// A real `Fleet` on virtual time, with no orchestrator: the test plays the agents, the store and the scheduler.
import { expect, onTestFinished } from 'vitest';
import { Emitter } from '../../src/model/emitter.ts';
import { silentLogger } from '../../src/model/logger.ts';
import { Actors } from '../../src/orchestrator/actors.ts';
import { Calls } from '../../src/orchestrator/fleet/calls.ts';
import { Fleet } from '../../src/orchestrator/fleet/fleet.ts';
import { resolveSettings } from '../../src/orchestrator/settings.ts';
import { Life, Time } from '../../src/testing/time.ts';

export const root = (generation) => (generation ? { generation, digest: `digest ${generation}` } : null);
export const failure = (message) => ({ code: 'evaluation-failed', phase: 'prepare', message });

/** Stands in for the encoder. Each "frame" is the message itself. */
export const framesOf = (generation) => ({
  root: root(generation),
  prepare: (turn) => [{ type: 'prepare', turn, root: root(generation) }],
  artifacts: (turn, modules) => [{ type: 'artifacts', turn, modules }],
  swap: (turn) => [{ type: 'swap', turn }],
});

/** Both the channel that the fleet is given, and the agent at its other end. */
class Agent {
  closed = false;
  #received = [];
  #listener;
  #seq = 0;

  listen(listener) {
    this.#listener = listener;
  }

  send(message) {
    this.sendFrames([message]);
  }

  sendFrames(frames) {
    if (!this.closed) this.#received.push(...frames);
  }

  close() {
    if (!this.closed) queueMicrotask(() => this.#listener.close(failure('closed')));
    this.closed = true;
  }

  say(message) {
    this.#listener.message(message);
  }

  report() {
    return { seq: ++this.#seq, held: false, pins: 0, draining: [], counts: [] };
  }

  hello(name, { incarnation = name, runs = 0, epoch = 1 } = {}) {
    const rest = { engine: 'node', holdsWithoutLease: false, report: this.report() };
    this.say({ type: 'hello', capabilities: [], name, incarnation, root: root(runs), epoch, ...rest });
  }

  /** Sends the receipt of a `prepare` that it was sent. */
  reply(type, prepare, previous, more) {
    const { turn, root: offered } = prepare;
    this.say({ type, turn, root: offered, previous: root(previous), warnings: [], migrates: false, ...more });
  }

  /** What it was sent since the last call, without pongs. */
  take() {
    return this.#received.splice(0).filter(({ type }) => type !== 'pong');
  }
}

export function openFleet({ committed = 1, lastBarrier = 0 } = {}) {
  const time = new Time();
  const clock = new Life(time, 0);
  const settings = resolveSettings({});
  const seen = { counts: undefined, changes: 0, told: [], writes: [], encoded: 0, crashes: [] };
  const term = {
    valid: true,
    epoch: 1,
    write: async (_, write) => void seen.writes.push(write),
    crashed: (error) => seen.crashes.push(error),
  };
  const generations = {
    committed: { ...root(committed), lastBarrier },
    ledger: { reserved: committed },
    find: root,
  };
  const note = (what) => (target, answer) =>
    seen.told.push(answer ? [what, target.name, answer] : [what, target.name]);
  let turn = 0;
  const nextTurn = () => ++turn;
  const fleet = new Fleet({
    registry: 'app',
    settings,
    clock,
    term,
    generations,
    nextTurn,
    logger: silentLogger,
    actors: new Actors(clock, silentLogger),
    events: new Emitter(['target', 'warning']),
    traffic: { add() {} },
    sharedStore: false,
    encodeCommitted: () => (seen.encoded++, framesOf(generations.committed.generation)),
    listener: {
      changed: (counts) => ((seen.counts = counts), seen.changes++),
      answered: note('answered'),
      lost: note('lost'),
      left: note('left'),
      settled: note('settled'),
    },
    inbox: {
      result: (target, message) => calls.answered(target, message),
      order() {},
      disconnected: (target) => calls.lost(target),
    },
  });
  const calls = new Calls({ clock, settings, fleet });
  onTestFinished(() => {
    fleet.end();
    expect(seen.crashes).toEqual([]);
  });

  async function advance(ms = 0) {
    const deadline = time.now + ms;
    do await time.quiet();
    while (time.step(deadline));
  }

  function dial() {
    const agent = new Agent();
    fleet.join(agent, false);
    return agent;
  }

  /** Resolves once the target is a member, and is owed an answer. */
  async function join(name, options) {
    const agent = dial();
    agent.hello(name, options);
    await advance();
    seen.told.length = 0;
    return agent;
  }

  /** Asks one target to prepare a push. Returns the message that its agent got. */
  function push(name, agent, generation) {
    agent.take();
    fleet.require(name).prepare({ frames: framesOf(generation), turn: nextTurn(), drainTimeoutMs: 1000 });
    return agent.take()[0];
  }

  return { fleet, clock, calls, term, generations, settings, seen, advance, dial, join, push };
}
