// A folder has no entry point, yet within a cycle the result depends on which module is entered first.
import { compareNames } from '../../model/names.js';
import type { Instance } from './instance.js';

function rank({ script: { name } }: Instance): number {
  return name.split('/').length * 2 - (/(^|\/)(index|main|entry|app|server)\.\w+$/.test(name) ? 1 : 0);
}

/** Adds what `start` reaches within `among` to `seen`, depth first. */
function reach(start: Instance, among: ReadonlySet<Instance>, seen: Set<Instance>): void {
  const stack = [start];
  for (let next = stack.pop(); next; next = stack.pop()) {
    if (seen.has(next) || !among.has(next)) continue;
    seen.add(next);
    for (let at = next.dependencies.length - 1; at >= 0; at--) stack.push(next.dependencies[at]!);
  }
}

function startsOf(candidates: readonly Instance[], among: ReadonlySet<Instance>): Instance[] {
  const seen = new Set<Instance>();
  return candidates.filter((candidate) => !seen.has(candidate) && (reach(candidate, among, seen), true));
}

/**
 * The order in which to enter new instances: those that nothing imports, likely entry points first, each
 * followed by what it reaches. A cycle that nothing imports is entered at its likeliest member.
 */
export function entryOrder(instances: readonly Instance[]): Instance[] {
  const among = new Set(instances);
  const preferred = instances
    .map((instance) => ({ instance, rank: rank(instance) }))
    .sort((a, b) => a.rank - b.rank || compareNames(a.instance.script.name, b.instance.script.name))
    .map(({ instance }) => instance);
  // A later start may reach an earlier one, never the reverse, so a second pass leaves only the true ones.
  const starts = startsOf(startsOf(preferred, among).reverse(), among).reverse();
  const ordered = new Set<Instance>();
  for (const start of starts) reach(start, among, ordered);
  return [...ordered];
}
