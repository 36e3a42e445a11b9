import { type ErrorCode, messageOf, type Phase, RootswapError } from '../../model/errors.js';
import { codeFrame } from '../../model/frame.js';
import type { Position } from '../../model/shape.js';
import type { Script } from './script.js';
import { originsOf } from './stack.js';

export interface Place {
  script: Script;
  at?: Position | undefined;
}

const ours = new WeakSet<object>();

export function describePlace({ script, at }: Place): string {
  return at ? `${script.name}:${at.line}:${at.column}` : script.name;
}

export function failureAt(
  code: ErrorCode,
  phase: Phase,
  place: Place,
  why: string,
  cause?: unknown,
): RootswapError {
  const { script, at } = place;
  const failure = new RootswapError(code, phase, `${describePlace(place)}: ${why}`, {
    module: script.name,
    location: at && { file: script.name, line: at.line, column: at.column },
    frame: at && codeFrame(script.text(), at),
    cause,
  });
  // Unread, the stacks would keep the refused code alive for as long as anyone keeps the error.
  originsOf(failure);
  originsOf(cause);
  ours.add(failure);
  return failure;
}

/** Where `thrown` was made: its innermost frame in a script that `find` knows. */
export function placeOf(thrown: unknown, find: (name: string) => Script | undefined): Place | undefined {
  for (const { name, digest, line, column } of originsOf(thrown)) {
    const script = find(name);
    if (script?.digest === digest) return { script, at: { line, column } };
  }
  return undefined;
}

/** The place in `script` from which the engine was called. */
export function callerIn(script: Script): Place {
  return placeOf(new Error(), () => script) ?? { script };
}

export function describeThrown(thrown: unknown): string {
  const message = messageOf(thrown);
  const named = thrown instanceof Error && thrown.name !== 'Error' && thrown.name !== message;
  return named ? `${thrown.name}: ${message}` : message;
}

/** Blames user code for what it threw: at the error's own place if it has one, else at `place`. */
export function blame(
  code: ErrorCode,
  phase: Phase,
  thrown: unknown,
  place: Place,
  { lead = '', find }: { lead?: string; find?: (name: string) => Script | undefined } = {},
): RootswapError {
  if (thrown instanceof RootswapError && ours.has(thrown)) return thrown;
  const origin = placeOf(thrown, find ?? (() => place.script)) ?? place;
  const caller = placeOf(thrown, () => place.script) ?? place;
  const from = origin.script === place.script ? '' : ` (called from ${describePlace(caller)})`;
  return failureAt(code, phase, origin, lead + describeThrown(thrown) + from, thrown);
}

/** An error with the code that Node would give it, since programs test for these. */
export function nodeError(code: string, message: string): Error {
  return Object.assign(new Error(message), { code });
}
