import { initialTransition } from 'xstate';
import { Coverage, explore, transitionsOf } from '../../src/testing/index.ts';
import { Rig } from './rig.js';

/**
 * A model has the `machine`, its `cases` (each an `input`, and whatever else `setUp` needs), its `moves` and
 * `observe`. A move's `event` is what the chart gets, and its `cause` is what makes the real system send that.
 */
function graphOf(model, one) {
  const events = (snapshot) =>
    Object.fromEntries(Object.entries(model.moves).map(([name, { event }]) => [name, event(snapshot, one)]));
  return explore(model.machine, { input: one.input, events, abstract: model.abstract });
}

/**
 * Reads what the real actor has done since the last step, past events that changed no state. Returns nothing
 * if it has not moved, and else the transitions that it took: the step's own, or others.
 */
function nextMove(rig, step, detour = false) {
  while (rig.taken.length > 0) {
    const { transitions, moved } = rig.taken.shift();
    if (transitions === step.transitions.join() || (moved && !detour)) return transitions;
  }
  return undefined;
}

/** Returns the step that the real system could not be made to take, if there is one, and what it did instead. */
async function follow(model, one, path, coverage, mayTell) {
  const isUncaused = (name) => model.uncaused?.includes(name);
  let told = false;
  // A chart takes whatever it is handed, so that proves nothing about a transition that has a cause.
  const byHand = new Coverage([model.machine]);
  const inspect = (event) => (told ? byHand : coverage).inspect(event);
  const rig = await Rig.open(model.machine, { inspect }, one.options ?? model.options);
  await model.setUp(rig, one, path);
  await rig.settle();
  let stuck;
  for (const [index, step] of path.entries()) {
    const move = model.moves[step.name];
    const ahead = path.slice(index + 1).map(({ name }) => name);
    const tells = mayTell && move && (told || !move.cause || step.transitions.some(isUncaused));
    let taken = nextMove(rig, step);
    if (taken === undefined && !tells) {
      if (move) await move.cause(rig, ahead, one);
      else if (rig.actor) rig.fire(rig.actor, step.name.replace('after ', ''));
      await rig.settle();
      taken = nextMove(rig, step, move?.detour);
    }
    if (taken === undefined && tells && rig.actor?.getSnapshot().status === 'active') {
      const event = move.event(rig.actor.getSnapshot(), one);
      model.beforeTelling?.(rig);
      told = true;
      if (event) rig.actor.send(event);
      await rig.settle();
      taken = nextMove(rig, step);
    }
    if (taken !== step.transitions.join()) {
      stuck = { step, instead: taken ?? '' };
      break;
    }
    // The real system may have gone further by itself, and then a later step is the one to compare.
    if (!rig.taken.some(({ moved }) => moved)) await model.observe(rig, step.state, { ...one, told });
  }
  if (!stuck && !told) {
    await model.tidy?.(rig);
    await rig.fleet.heal();
  }
  await rig.fleet.close();
  const transitions = transitionsOf(model.machine);
  for (const name of byHand.reached) {
    if (isUncaused(name) || !transitions.includes(name)) coverage.reached.add(name);
  }
  return stuck;
}

/** What a rule of `impossible` is asked about. */
function describeRefusal(model, one, path, { step, instead }) {
  const past = path.slice(0, path.indexOf(step));
  const from = past.at(-1)?.state ?? initialTransition(model.machine, one.input)[0];
  return { name: step.name, from, past: past.map(({ name }) => name), instead, one };
}

/**
 * Drives the real system along a path to each transition of `model.machine`.
 *
 * A chart allows orders of events that the system around it never produces. `model.impossible` lists those,
 * as `{ 'the reason': rule }`, and a path around them is sought. A rule is asked about a step that was not taken:
 *
 * - `name`: the move, or `after <delay>`
 * - `from`: the chart's snapshot before it
 * - `past`: the names of the steps before it
 * - `instead`: the transitions that the real actor took in its place, or '' if it stayed where it was
 * - `one`: the case
 *
 * The run fails on a step that no rule explains, since that may be an event that is wrongly refused. It also
 * fails on a rule that explains nothing, which could only hide such a step later.
 *
 * `model.uncaused` lists the transitions that nothing can bring about. Only on the way to those may the
 * running actor be handed an event.
 */
export async function cover(model) {
  const coverage = new Coverage([model.machine]);
  const graphs = new Map();
  const lacksCause = ({ name }) => name in model.moves && !model.moves[name].cause;
  const rules = Object.entries(model.impossible ?? {});
  const unneeded = new Set(rules.map(([reason]) => reason));
  const unexplained = new Set();

  function explain(one, path, stuck) {
    const refusal = describeRefusal(model, one, path, stuck);
    const [reason] = rules.find(([, applies]) => applies(refusal)) ?? [];
    if (reason) return void unneeded.delete(reason);
    const { name, from, past, instead } = refusal;
    unexplained.add(
      `"${name}" in ${JSON.stringify(from.value)}, after [${past.join(' > ')}] of case ${model.cases.indexOf(one)}: ` +
        `expected ${stuck.step.transitions.join()}, but the actor took ${instead || 'nothing'}`,
    );
  }

  async function pursue(goal, one, struck, blame) {
    const mayTell = model.uncaused?.includes(goal) ?? false;
    if (!graphs.has(one)) graphs.set(one, graphOf(model, one));
    for (let tries = 0; tries < 12 && !coverage.reached.has(goal); tries++) {
      const path = graphs.get(one).pathTo(goal, (step) => struck.has(step) || (!mayTell && lacksCause(step)));
      if (!path) return;
      const stuck = await follow(model, one, path, coverage, mayTell).catch((error) => {
        error.message += `\non the path ${path.map(({ name }) => name).join(' > ')} of ${JSON.stringify(one)}`;
        throw error;
      });
      if (!stuck) return;
      explain(one, path, stuck);
      struck.add(blame(stuck.step, path));
    }
  }

  const goals = transitionsOf(model.machine);
  const open = () => goals.filter((goal) => !coverage.reached.has(goal));
  for (const one of model.cases) {
    const struck = new Set();
    for (const goal of open()) {
      await pursue(goal, one, model.uncaused?.includes(goal) ? new Set() : struck, (stuck) => stuck);
    }
  }
  // What was struck may be possible after another beginning, so the rest is sought afresh.
  const beginning = (stuck, path) => (stuck === path.at(-1) ? path.at(-2) : stuck);
  for (const one of model.cases) for (const goal of open()) await pursue(goal, one, new Set(), beginning);

  const faults = [
    ...[...unexplained].map((step) => `A step was not taken, and no rule of "impossible" says why: ${step}`),
    ...[...unneeded].map((reason) => `A rule of "impossible" was never needed: ${reason}`),
    ...coverage.missing().map((name) => `No path reached ${name}`),
  ];
  if (faults.length > 0) throw new Error(faults.join('\n'));
}

export const done = (id, output) => ({ type: `xstate.done.actor.${id}`, output });
export const failed = (id) => ({ type: `xstate.error.actor.${id}`, error: new Error(`${id} failed`) });
export const nameOf = (region) => (typeof region === 'string' ? region : Object.keys(region)[0]);
