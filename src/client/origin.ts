// An older orchestrator refuses a request with a field that it does not know, so what only describes a push is
// sent to those that record it.
import type { PushOptions } from '../model/api.js';
import type { Failure } from '../model/errors.js';
import type { Bundle } from '../model/manifest.js';
import { invalidOption } from '../model/options.js';
import type { PushResult } from '../model/push.js';
import type { Terms } from '../protocol/handshake.js';
import { maxReported } from '../protocol/messages.js';

const unrecorded: Failure = {
  code: 'protocol-mismatch',
  phase: 'begin',
  message: 'The message was not recorded: upgrade rootswap on the orchestrator.',
};

/** The options that this orchestrator takes. */
export function optionsFor<Options extends Pick<PushOptions, 'message' | 'strictPackages'>>(
  terms: Terms,
  options: Options,
): Options {
  if (options.strictPackages && !terms.origins) {
    throw invalidOption('strictPackages needs a newer rootswap on the orchestrator.', 'begin');
  }
  return terms.origins ? options : { ...options, message: undefined };
}

/** What a push says of its build. */
export function describeBuild(terms: Terms, { origin, warnings }: Bundle) {
  return terms.origins ? { origin, buildWarnings: warnings?.slice(0, maxReported) } : {};
}

/** Adds what the orchestrator could not say itself. */
export function withOwnWarnings(
  result: PushResult,
  terms: Terms,
  { message }: { message?: string | undefined },
  built: readonly Failure[] = [],
): PushResult {
  const own = built.filter((warning) => !result.warnings.some((known) => known.message === warning.message));
  if (message && !terms.origins) own.push(unrecorded);
  return { ...result, warnings: [...own, ...result.warnings] };
}
