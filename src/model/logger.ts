import type { Phase } from './errors.js';
import { invalidOption } from './options.js';

type Log = (fields: object, message: string) => void;

/** The part of a pino logger that rootswap uses. The library logs only to a logger it is given. */
export interface Logger {
  debug: Log;
  info: Log;
  warn: Log;
  error: Log;
  child(fields: Record<string, unknown>): Logger;
}

const ignore: Log = () => {};

export const silentLogger: Logger = {
  debug: ignore,
  info: ignore,
  warn: ignore,
  error: ignore,
  child: () => silentLogger,
};

export function checkLogger(logger: Logger | undefined, phase: Phase): Logger {
  if (logger === undefined) return silentLogger;
  if (typeof logger?.child === 'function') return logger;
  throw invalidOption('logger must be a pino logger.', phase);
}
