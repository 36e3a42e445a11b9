import { expect } from 'vitest';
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

/** Whether the real actor's next move, past events that changed nothing, was this step. */
function took(rig, step, detour = false) {
  while (rig.taken.length > 0) {
    const { transitions, moved } = rig.taken.shift();
    if (transitions === step.transitions.join()) return 'yes';
    if (moved && !detour) return 'another';
  }
  return 'not yet';
}

/** Returns the step that the real system could not be made to take, if there is one. */
async function follow(model, one, path, coverage, mayTell) {
  const rig = await Rig.open(model.machine, coverage, one.options ?? model.options);
  await model.setUp(rig, one, path);
  await rig.settle();
  let told = false;
  for (const [index, step] of path.entries()) {
    const move = model.moves[step.name];
    const ahead = path.slice(index + 1).map(({ name }) => name);
    let answer = took(rig, step);
    if (answer === 'not yet' && (!move || (move.cause && !told))) {
      if (move) await move.cause(rig, ahead, one);
      else if (rig.actor) rig.fire(rig.actor, step.name.replace('after ', ''));
      await rig.settle();
      answer = took(rig, step, move?.detour);
    }
    if (answer === 'not yet' && mayTell && move && rig.actor?.getSnapshot().status === 'active') {
      const event = move.event(rig.actor.getSnapshot(), one);
      model.beforeTelling?.(rig);
      if (event) rig.actor.send(event);
      told = true;
      await rig.settle();
      answer = took(rig, step);
    }
    if (answer !== 'yes') return step;
    // The real system may have gone further by itself, and then a later step is the one to compare.
    if (!rig.taken.some(({ moved }) => moved)) await model.observe(rig, step.state, { ...one, told });
  }
  if (!told) await (model.tidy?.(rig), rig.fleet.heal());
  await rig.fleet.close();
  return undefined;
}

/**
 * Drives the real system along a path to each transition. The chart allows orders of events that its host
 * never produces, so a step that cannot be taken is struck from the graph and another path is sought.
 * Only for the transitions that the model lists as `uncaused` may the running actor be handed an event.
 */
export async function cover(model) {
  const coverage = new Coverage([model.machine]);
  const graphs = new Map();
  const lacksCause = ({ name }) => name in model.moves && !model.moves[name].cause;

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
      struck.add(blame(stuck, path));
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
  expect(coverage.missing(), 'states and transitions that no path reached').toEqual([]);
}

export const done = (id, output) => ({ type: `xstate.done.actor.${id}`, output });
export const failed = (id) => ({ type: `xstate.error.actor.${id}`, error: new Error(`${id} failed`) });
export const nameOf = (region) => (typeof region === 'string' ? region : Object.keys(region)[0]);
