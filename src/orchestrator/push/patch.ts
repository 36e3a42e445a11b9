import { applyPatch } from '../../build/index.js';
import { RootswapError } from '../../model/errors.js';
import type { Patch } from '../../model/files.js';
import type { Limits } from '../../model/limits.js';
import type { Bundle } from '../../model/manifest.js';
import { originOf } from '../../model/origin.js';
import { artifactOf } from '../generations/admission.js';
import type { Generation } from '../generations/generations.js';

function whyNot(registry: string, { generation, engine }: Generation): RootswapError {
  const subject = `Generation ${generation} of ${registry}`;
  if (engine !== 'node') {
    const message = `${subject} is for the engine "${engine}", and only the Node engine's modules can be patched. Push all the files.`;
    return new RootswapError('engine-mismatch', 'build', message);
  }
  const message =
    `${subject} cannot be patched, since its build's inputs were not kept: it came from an older rootswap or a ` +
    'hand-made bundle, or they were too large. Push all its files once, even if they have not changed.';
  return new RootswapError('invalid-bundle', 'build', message);
}

/** The bundle that `patch` makes of the active generation. */
export async function patchedBundle(
  registry: string,
  active: Generation | undefined,
  patch: Patch,
  limits: Limits,
): Promise<Bundle> {
  if (!active) {
    const message = `Nothing has been pushed to ${registry}, so there is nothing to patch. Push { files } first.`;
    throw new RootswapError('no-generation', 'build', message);
  }
  const { manifest, keptInputs: inputs, origin: { commit, branch, author, packages } = {} } = active;
  if (!inputs) throw whyNot(registry, active);
  const bundle = await applyPatch(registry, { manifest, inputs, artifactOf }, patch, limits);
  // The code is still that commit's, with changes that git does not have.
  const dirty = (commit ?? branch) ? true : undefined;
  return { ...bundle, origin: originOf({ commit, branch, author, dirty, packages }) };
}
