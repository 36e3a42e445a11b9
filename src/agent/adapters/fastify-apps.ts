import type { FastifyApp } from './kinds.js';

/** `true` once an app is ready. */
const starts = new WeakMap<FastifyApp, Promise<void> | true>();
const closed = new WeakSet<FastifyApp>();

/** Loads an app's plugins, once. Undefined when there is nothing to wait for. */
export function startApp(app: FastifyApp): Promise<void> | undefined {
  if (!starts.has(app)) {
    const start = async (): Promise<void> => {
      await app.ready();
      starts.set(app, true);
    };
    starts.set(app, start());
  }
  const started = starts.get(app);
  return started === true ? undefined : started;
}

export const isClosed = (app: FastifyApp): boolean => closed.has(app);

/** Runs an app's `onClose` hooks. */
export async function closeApp(app: FastifyApp): Promise<void> {
  closed.add(app);
  // A plugin that is still loading has yet to add the hook that ends what it opens.
  const failure = await startApp(app)?.catch((error: unknown) => error);
  try {
    await app.close();
  } catch (error) {
    if (error !== failure) throw error;
  }
}
