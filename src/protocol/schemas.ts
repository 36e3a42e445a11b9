// The values that many messages share. zod/mini keeps the agent light.
import * as z from '../model/zod.js';
import { digestPattern } from '../model/digest.js';
import { errorCodes, maxMessageLength, phases } from '../model/errors.js';
import type { ManifestChange } from '../model/manifest.js';
import { isModuleName, isName } from '../model/names.js';

export const count = z.int().check(z.nonnegative());
export const milliseconds = z.number().check(z.nonnegative());
export const text = z.string().check(z.maxLength(maxMessageLength));
export const name = z.string().check(z.refine(isName));
export const moduleName = z.string().check(z.refine(isModuleName));
export const digest = z.string().check(z.regex(digestPattern));
export const rootId = z.object({ generation: count, digest });

export const failure = z.object({
  // A later release may know more codes and phases than this one; the message still gets through.
  code: z.catch(z.enum(errorCodes), 'internal'),
  phase: z.catch(z.enum(phases), 'connect'),
  message: text,
  target: z.optional(text),
  module: z.optional(text),
  location: z.optional(z.object({ file: text, line: count, column: count })),
  frame: z.optional(text),
});

export const origin = z.object({
  commit: z.optional(text),
  branch: z.optional(text),
  author: z.optional(text),
  dirty: z.optional(z.boolean()),
  packages: z.optional(z.record(text, text)),
  linked: z.optional(z.record(text, z.object({ path: text, digest }))),
});

const moduleEntry = z.object({
  name: moduleName,
  artifact: digest,
  exports: z.array(z.string()),
  dependencies: z.array(z.object({ name: z.string(), wiring: z.enum(['overloaded', 'original']) })),
});

export const manifestChange: z.ZodMiniType<ManifestChange> = z.object({
  set: z.array(moduleEntry),
  remove: z.array(moduleName),
});
