import { type Failure, RootswapError } from './errors.js';

/** A target cannot tell that the code it failed to load is a whole app. The build's warnings can. */
export function withAppAdvice(error: unknown, warnings: readonly Failure[] = []): unknown {
  const advice = warnings.find(({ code }) => code === 'engine-mismatch');
  if (!advice || !(error instanceof RootswapError) || error.phase !== 'prepare') return error;
  return RootswapError.from(
    { ...error.toJSON(), message: `${error.message} ${advice.message}` },
    error.cause,
  );
}
