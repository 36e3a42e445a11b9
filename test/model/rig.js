import { encode } from '../../src/protocol/frames.ts';
import { createFleet, scriptedBundle, scriptedEngine, transitionName } from '../../src/testing/index.ts';
import { Packet } from '../../src/testing/network.ts';

/** A real orchestrator and real agents in which nothing happens until a path asks for it: time stands still. */
export class Rig {
  /** What the actor under test has taken, and the path has yet to account for. */
  taken = [];
  actor = undefined;
  /** How the last push ended. */
  outcome = undefined;
  #machine;
  #accepts = () => false;
  #open = [];
  #version = 0;
  #state = 1;

  static async open(machine, coverage, options = {}) {
    const rig = new Rig();
    rig.#machine = machine;
    const inspect = (event) => (coverage.inspect(event), rig.#see(event));
    rig.inspect = inspect;
    rig.fleet = await createFleet({ latencyMs: 0, engine: () => scriptedEngine(), inspect, ...options });
    return rig;
  }

  get registry() {
    return this.fleet.registry;
  }

  get live() {
    return this.fleet.leader.run.session;
  }

  /** The next actor of the machine to start is the one under test. */
  watchNext(accepts = () => true) {
    this.#accepts = accepts;
  }

  /** From now on these crossings wait for `release`. */
  park(...points) {
    this.fleet.faults.chaos = ({ at }) => (points.includes(at) ? 'park' : undefined);
  }

  parked(at, on) {
    return this.fleet.faults.parked.findLast((one) => one.at === at && (on ?? one.on) === one.on);
  }

  release(at, fault, on) {
    this.parked(at, on)?.release(fault, 0);
  }

  settle() {
    return this.fleet.advance(0);
  }

  /** Does what the timer would, without waiting for it. */
  fire(actor, delay) {
    const timers = actor.getSnapshot()._nodes.flatMap(({ after }) => after);
    const timer = timers.find((one) => one.delay === delay);
    // No lease has really run out, so an eviction is not held to one.
    for (const incarnation of this.fleet.facts.incarnations.values()) incarnation.free = true;
    if (timer && actor.getSnapshot().status === 'active') actor.send({ type: timer.eventType });
  }

  /** A message that no well-behaved orchestrator would send just now. */
  forge(target, message) {
    const connection = [...target.run.connections].at(-1);
    connection?.agentEnd.hear(new Packet(encode(message)[0]));
  }

  bundle({ migrates = false } = {}) {
    if (migrates) this.#state++;
    return scriptedBundle({ version: (this.#version += 2), state: this.#state });
  }

  /** Begins a push, and leaves it under way. */
  begin({ migrates, ...options } = {}, push = (registry, bundle, all) => registry.push(bundle, all)) {
    const bundle = this.bundle({ migrates });
    this.outcome = undefined;
    this.fleet
      .submit((registry, key) => push(registry, bundle, { ...options, key }))
      .then(
        (result) => (this.outcome = result),
        (error) => (this.outcome = error),
      );
  }

  /** A whole push, with nothing parked. */
  async push({ migrates, ...options } = {}) {
    const { chaos } = this.fleet.faults;
    this.fleet.faults.chaos = undefined;
    this.begin({ migrates, minTargets: 0, ...options });
    await this.settle();
    this.fleet.faults.chaos = chaos;
  }

  /** Each target runs operations, which throw on generation `failing`. */
  operate(calls, failing) {
    const work = ({ generation }) => {
      if (generation === failing) throw new Error('Broken.');
    };
    for (const { agent } of this.fleet.targets.filter(({ alive }) => alive)) {
      for (let n = 0; n < calls; n++) (async () => agent.run(work))().catch(() => {});
    }
  }

  /** Likewise, and time passes until a trial has weighed them. */
  traffic(calls, failing) {
    this.operate(calls, failing);
    return this.fleet.advance(1500);
  }

  /** An operator's word on the trial. Its outcome is the push's. */
  steer(verb, share) {
    this.registry.canary[verb](share).catch(() => {});
  }

  /** Ends the term, as an adoption does. The same orchestrator begins the next. */
  newTerm() {
    const { leadership } = this.fleet.leader.run.core;
    leadership.raiseAbove(this.live.term.epoch).catch(() => {});
  }

  #see(event) {
    const { actorRef: actor, type } = event;
    if (actor.logic?.id !== this.#machine.id) return;
    const starts = type === '@xstate.snapshot' && event.event.type === 'xstate.init';
    if (starts && !this.actor && this.#accepts(event.snapshot.context)) {
      this.actor = actor;
      this.value = JSON.stringify(event.snapshot.value);
    } else if (actor === this.actor && type === '@xstate.microstep') {
      this.#open.push(...event._transitions.map(transitionName));
    } else if (actor === this.actor && type === '@xstate.snapshot') {
      const value = JSON.stringify(event.snapshot.value);
      this.taken.push({ transitions: this.#open.splice(0).join(), moved: value !== this.value });
      this.value = value;
    }
  }
}
