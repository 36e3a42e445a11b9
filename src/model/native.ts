import { type ErrorCode, messageOf, type Phase, RootswapError } from './errors.js';

/** For a package whose native part does not load. Such parts are optional dependencies, which an install may skip. */
export function missingNative(
  name: string,
  error: unknown,
  code: ErrorCode,
  phase: Phase,
  instead = '',
): RootswapError {
  const [cause] = messageOf(error).split(/\n|(?<=\.) /);
  const message =
    `${name} has no native part that loads on ${process.platform}-${process.arch}. Install rootswap on this kind ` +
    `of machine, with its optional dependencies (npm install --include=optional).${instead} The cause: ${cause}`;
  return new RootswapError(code, phase, message);
}
