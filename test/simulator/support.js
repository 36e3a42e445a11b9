import { onTestFinished } from 'vitest';
import { createFleet, scriptedBundle, scriptedEngine } from '../../src/testing/index.ts';

export const version = (number, more) => scriptedBundle({ version: number, ...more });

/** A fleet whose targets all run generation 1. `targets` maps each name to its options. */
export async function fleetOf(targets, options = {}) {
  const fleet = await createFleet({ engine: () => scriptedEngine(), ...options });
  onTestFinished(() => fleet.close());
  const joined = {};
  for (const [name, given] of Object.entries(targets)) joined[name] = await fleet.join(name, given);
  await fleet.push(version(1), { minTargets: 0 });
  return { fleet, inject: (rule) => fleet.faults.inject(rule), ...joined };
}

/** Begins a push and leaves it under way. The promise is for its result or its error. */
export const begin = (fleet, bundle, options) =>
  fleet.submit((registry, key) => registry.push(bundle, { ...options, key })).catch((error) => error);

export const shown = (fleet, name) => fleet.registry.status().targets.find((target) => target.name === name);

export async function parked(fleet, at) {
  const find = () => fleet.faults.parked.find((one) => one.at === at);
  await fleet.until(find);
  return find();
}
