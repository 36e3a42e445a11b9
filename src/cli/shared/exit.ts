import type { ErrorCode, Failure } from '../../model/errors.js';

export const exitCodes = {
  done: 0,
  /** The operation is known not to have happened, or the called code threw. */
  refused: 1,
  usage: 2,
  /** The operation may or may not have happened. */
  unknown: 3,
  /** No orchestrator took the request. */
  unreachable: 4,
  denied: 5,
  /** A target stopped before all its requests had finished. */
  cut: 6,
} as const;

const byError: Partial<Record<ErrorCode, number>> = {
  'invalid-option': exitCodes.usage,
  'invalid-name': exitCodes.usage,
  'outcome-unknown': exitCodes.unknown,
  unreachable: exitCodes.unreachable,
  'not-leader': exitCodes.unreachable,
  unauthorized: exitCodes.denied,
  forbidden: exitCodes.denied,
  'key-mismatch': exitCodes.denied,
};

export const exitCodeOf = ({ code }: Pick<Failure, 'code'>): number => byError[code] ?? exitCodes.refused;

/**
 * Calls `stop` at the first SIGINT, SIGTERM or SIGHUP. Later ones are ignored, because a terminal and npm
 * each deliver the same Ctrl-C. Returns a function that removes the handlers.
 */
export function onStop(stop: (signal: NodeJS.Signals) => void): () => void {
  const signals = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;
  let firstAt: number | undefined;
  const remove = (): void => signals.forEach((signal) => process.off(signal, handle));
  const handle = (signal: NodeJS.Signals): void => {
    if (firstAt === undefined) {
      firstAt = performance.now();
      stop(signal);
    } else if (signal === 'SIGINT' && performance.now() - firstAt > 1000) {
      // Someone has pressed it again and means it.
      process.exit(130);
    }
  };
  for (const signal of signals) process.on(signal, handle);
  return remove;
}

/** Resolves at the first signal to stop. */
export const stopRequested = (): Promise<NodeJS.Signals> => new Promise((resolve) => void onStop(resolve));
