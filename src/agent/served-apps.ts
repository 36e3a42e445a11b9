import type { Engine, EngineRoot, Exports } from '../engines/engine.js';
import { within } from '../model/clock.js';
import { type Failure, messageOf, type Phase, RootswapError } from '../model/errors.js';
import type { Manifest } from '../model/manifest.js';
import { closeApp, isClosed, startApp } from './adapters/fastify-apps.js';
import { exportOf, type FastifyApp, isFastify } from './adapters/kinds.js';
import type { AgentSettings } from './options.js';

/** The Fastify apps that any module of a root exports. */
function appsIn(root: EngineRoot, { modules }: Manifest): FastifyApp[] {
  return modules.flatMap(({ name }) => {
    try {
      const exports: Exports = root.module(name);
      return Object.keys(exports)
        .map((key) => exportOf(exports, key))
        .filter(isFastify);
    } catch {
      // A getter that throws is not an app.
      return [];
    }
  });
}

/** Starts the Fastify apps that adapters serve, and closes each once no root exports it. */
export class ServedApps {
  /** Each app that was started and is not closed, with the roots that serve it. */
  readonly #apps = new Map<FastifyApp, { module: string; roots: Set<EngineRoot> }>();

  constructor(
    readonly settings: AgentSettings,
    readonly engine: Engine,
    readonly warn: (failure: Failure) => void,
  ) {}

  /** `root` no longer serves the apps that were kept for it. */
  forget(root: EngineRoot): void {
    for (const { roots } of this.#apps.values()) roots.delete(root);
  }

  /** Closes the apps that none of `remaining` exports. Undefined when every app is still served. */
  closeUnserved(remaining: ReadonlyMap<EngineRoot, { manifest: Manifest }>): Promise<unknown> | undefined {
    const unserved = [...this.#apps].filter(([, { roots }]) => roots.size === 0);
    if (unserved.length === 0) return undefined;
    // An app in a module that has not changed can be served again, as by a rollback.
    const exported = new Set([...remaining].flatMap(([root, { manifest }]) => appsIn(root, manifest)));
    return Promise.all(
      unserved.filter(([app]) => !exported.has(app)).map(([app, { module }]) => this.#close(app, module)),
    );
  }

  closeAll(): Promise<unknown> {
    return Promise.all([...this.#apps].map(([app, { module }]) => this.#close(app, module)));
  }

  /** Starts an app of code that is live already, so a failure can only be a warning. */
  startLate(app: FastifyApp, module: string, warn: (failure: Failure) => void): void {
    startApp(app)?.catch((error: unknown) => warn(this.#notReady(error, module, 'start').toJSON()));
  }

  keep(app: FastifyApp, module: string, root: EngineRoot): FastifyApp {
    if (!isClosed(app))
      this.#apps.set(app, { module, roots: (this.#apps.get(app)?.roots ?? new Set()).add(root) });
    return app;
  }

  async start(app: FastifyApp, module: string, phase: Phase, timeoutMs: number): Promise<void> {
    if (isClosed(app)) {
      const message = `The Fastify app of ${module} was closed when no generation exported it. Make a new one.`;
      throw new RootswapError('evaluation-failed', phase, message, { module });
    }
    const started = startApp(app)?.catch((error: unknown) =>
      Promise.reject(this.#notReady(error, module, phase)),
    );
    if (!started) return;
    await within(this.settings.clock, timeoutMs, started, () => {
      const message = `The Fastify app of ${module} was not ready within ${timeoutMs} ms.`;
      throw new RootswapError('timeout', phase, message, { module });
    });
  }

  #notReady(cause: unknown, module: string, phase: Phase): RootswapError {
    const location = this.engine.locate?.(cause);
    const place = location ? `${location.file}:${location.line}:${location.column}: ` : '';
    const message = `${place}The Fastify app of ${module} failed in ready(): ${messageOf(cause)}`;
    return new RootswapError('evaluation-failed', phase, message, { module, location, cause });
  }

  #close(app: FastifyApp, module: string): Promise<void> {
    this.#apps.delete(app);
    const { clock, closeTimeoutMs } = this.settings;
    const warn = (why: string): void =>
      this.warn({
        code: 'hook-failed',
        phase: 'swap',
        module,
        message: `The Fastify app of ${module} ${why}`,
      });
    const closing = closeApp(app).catch((error: unknown) => warn(`failed to close: ${messageOf(error)}`));
    return within(clock, closeTimeoutMs, closing, () => warn(`has not closed after ${closeTimeoutMs} ms.`));
  }
}
