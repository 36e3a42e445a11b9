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
