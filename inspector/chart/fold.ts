// A statechart with the insides of its compound states left out, so that a large one fits.
import type { DefinedTransition, Definition } from '../../src/feed/types.js';
import { statesOf } from './layout.js';

export interface Folded {
  definition: Definition;
  /** The id of the folded state that stands for each state that was left out. */
  standIns: ReadonlyMap<string, string>;
}

/** Folds the root's children of these names. Each takes over the transitions that lead out of it. */
export function fold(root: Definition, names: readonly string[]): Folded {
  const standIns = new Map<string, string>();
  for (const [name, state] of Object.entries(root.states)) {
    if (names.includes(name)) for (const { id } of statesOf(state).slice(1)) standIns.set(id, state.id);
  }
  const shownAs = (target: string): string => `#${standIns.get(target.slice(1)) ?? target.slice(1)}`;
  const redirect = (transitions: DefinedTransition[], folded: string | undefined): DefinedTransition[] =>
    transitions.map((transition) => ({
      ...transition,
      target: transition.target?.map(shownAs).filter((target) => target !== folded),
    }));
  const redraw = (state: Definition, folds: boolean): Definition => {
    const parts = folds ? statesOf(state) : [state];
    const self = folds ? `#${state.id}` : undefined;
    const on: Definition['on'] = {};
    for (const [event, transitions] of parts.flatMap((part) => Object.entries(part.on))) {
      (on[event] ??= []).push(...redirect(transitions, self));
    }
    const children = Object.entries(folds ? {} : state.states).map(
      ([name, child]) => [name, redraw(child, state === root && names.includes(name))] as const,
    );
    const always = parts.flatMap((part) => redirect(part.always, self));
    return { ...state, on, always, states: Object.fromEntries(children) };
  };
  return { definition: redraw(root, false), standIns };
}
