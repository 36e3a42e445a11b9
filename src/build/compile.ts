import { type Failure, RootswapError, toFailure } from '../model/errors.js';
import { type Transformed, type TransformInput, transformModule } from './transform/index.js';

/** Plain data, so that it can come from a worker. */
export type Compiled = { transformed: Transformed } | { failure: Failure };

export async function compile(input: TransformInput): Promise<Compiled> {
  try {
    return { transformed: await transformModule(input) };
  } catch (error) {
    const failure = toFailure(error, 'build-failed', 'build');
    if (error instanceof RootswapError) return { failure };
    return { failure: { ...failure, message: `${input.name}: ${failure.message}`, module: input.name } };
  }
}
