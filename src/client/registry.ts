import { randomUUID } from 'node:crypto';
import { buildFor, type BuildOptions, type Watcher, watchFolder, type WatchOptions } from '../build/index.js';
import { withAppAdvice } from '../model/advice.js';
import type {
  AbortOptions,
  CallOptions,
  PushOptions,
  PushPreview,
  RegistryEvents,
  RegistryStatus,
} from '../model/api.js';
import { checkShare } from '../model/canary-options.js';
import type { CanaryControl } from '../model/canary.js';
import { RootswapError, toFailure } from '../model/errors.js';
import {
  checkFiles,
  checkPatch,
  checkPatchOptions,
  type FilesSource,
  isFiles,
  isPatch,
  type PatchSource,
} from '../model/files.js';
import type { Bundle, Manifest } from '../model/manifest.js';
import { checkNumber, checkOptions, invalidOption } from '../model/options.js';
import type { PushRecord, PushResult } from '../model/push.js';
import {
  checkAbort,
  checkCall,
  checkPushValues,
  checkRollbackValues,
  pushOptionNames,
  type RollbackOptions,
  rollbackOptionNames,
} from '../model/registry-options.js';
import type { Method, Params, Result } from '../protocol/requests.js';
import { type Connection, tell } from './connection.js';
import type { Link } from './link.js';
import { offerBundle, type Turns, type UploadProgress } from './offers.js';
import { readerOn, recordOfTrial, type TrialPush } from './lost-trial.js';
import { RemoteOrders } from './orders.js';
import { describeBuild, optionsFor, withOwnWarnings } from './origin.js';
import { pushToOutcome } from './outcome.js';
import { subscribe, type Subscription } from './subscription.js';

interface ProgressEvents extends Pick<RegistryEvents, 'phase' | 'progress' | 'canary'> {
  /** The folder was built, on this machine. */
  built: { modules: number; ms: number };
  upload: UploadProgress;
  /** The connection or the leader was lost, and the key is being repeated. */
  retry: { key: string; reason: string };
}

type Tagged<Events> = { [Type in keyof Events]: { type: Type; data: Events[Type] } }[keyof Events];
export type PushProgress = Tagged<ProgressEvents>;
/** `resumed` follows a reconnection: events were missed, so read the status again. */
export type RemoteEvent = Tagged<RegistryEvents & { resumed: null }>;

export interface RemoteRollbackOptions extends RollbackOptions {
  onProgress?: ((progress: PushProgress) => void) | undefined;
}

export interface RemotePushOptions
  extends PushOptions, Pick<RemoteRollbackOptions, 'onProgress'>, Omit<BuildOptions, 'limits'> {}

export interface RemoteWatchOptions extends Omit<RemotePushOptions, 'key'>, Omit<WatchOptions, 'limits'> {
  onPush?: ((result: PushResult) => void) | undefined;
  /** A build that failed or a push that was refused. Watching goes on. Default: a process warning. */
  onError?: ((error: RootswapError) => void) | undefined;
  /** Told of a file whose changes are being held back. Default: a process warning. */
  onWarning?: ((warning: RootswapError) => void) | undefined;
}

type Whole = string | URL | FilesSource | Bundle;

const remotePushOptionNames = [...pushOptionNames, 'onProgress', 'app', 'include', 'exclude', 'entries'];
const watchOptionNames = [
  ...remotePushOptionNames.filter((name) => name !== 'key'),
  ...['settleMs', 'pollMs', 'onPush', 'onError', 'onWarning'],
];

/** JSON has no Infinity, and would turn it into null. */
const whole = (option: string, value: number | undefined, least: number): number | undefined =>
  value === undefined ? undefined : checkNumber(option, value, least, 'begin');

const wireOptions = (options: PushOptions) => checkPushValues(options) as Params<'push'>['options'];

/** A registry on another machine. Its methods are those of `Registry`, and all return promises. */
export class RemoteRegistry extends RemoteOrders {
  readonly name: string;
  /** Steers the trial under way. A change is never sent twice, since it could meet the next trial. */
  readonly canary: CanaryControl = {
    set: async (share) => this.#ask('canary.set', false, { registry: this.name, share: checkShare(share) }),
    promote: () => this.#ask('canary.promote', false, { registry: this.name }),
    abort: () => this.#ask('canary.abort', false, { registry: this.name }),
    secret: () => this.#ask('canary.secret', true, { registry: this.name }),
  };
  readonly #link: Link;
  readonly #turns: Turns;
  /** The last manifest that this client saw committed. The next is sent as a change to it. */
  #base: Manifest | undefined;

  /** @internal */
  constructor(name: string, link: Link, turns: Turns) {
    super(name, link);
    this.name = name;
    this.#link = link;
    this.#turns = turns;
  }

  /**
   * Builds here and uploads only what the registry lacks. A patch is built by the orchestrator. Rejects with
   * `outcome-unknown` rather than guess.
   */
  async push(given: Whole | PatchSource, options: RemotePushOptions = {}): Promise<PushResult> {
    checkOptions('push', options, remotePushOptionNames, 'begin');
    if (isPatch(given)) {
      const send = this.#patchSender('patch', given, options);
      return this.#carry(async () => send, options);
    }
    // The build waits for its turn, and by then the caller may have changed its files.
    const source = isFiles(given) ? { files: checkFiles(given) } : given;
    const built = (): Promise<Built> =>
      this.#build(source, options).catch(async (error: unknown) => {
        await this.#report(error, options);
        throw error;
      });
    return this.#push(built, options);
  }

  /** What a push would change. No target hears of it. */
  async preview(source: Whole | PatchSource, options: RemotePushOptions = {}): Promise<PushPreview> {
    checkOptions('preview', options, remotePushOptionNames, 'begin');
    const params = { registry: this.name, options: optionsFor(this.#link.welcome, wireOptions(options)) };
    if (isPatch(source)) {
      const send = this.#patchSender('patch.preview', source, options);
      return this.#link.run('the preview', true, (connection) => send(connection, params.options));
    }
    const { bundle } = await this.#build(source, options);
    return this.#turns.take(() =>
      this.#link.run('the preview', true, (connection) =>
        offerBundle<PushPreview>(connection, {
          ...this.#offer(bundle, options),
          ask: (offer, payload) => connection.request('preview', { ...params, bundle: offer }, { payload }),
        }),
      ),
    );
  }

  async rollback(generation?: number, options: RemoteRollbackOptions = {}): Promise<PushResult> {
    checkOptions('rollback', options, [...rollbackOptionNames, 'onProgress'], 'begin');
    const { key = randomUUID(), onProgress } = options;
    const params = {
      registry: this.name,
      generation: whole('generation', generation, 1),
      options: checkRollbackValues({ ...options, key }) as Params<'rollback'>['options'],
    };
    const result = await this.#turns.take((pass) =>
      pushToOutcome(this.#link, {
        key,
        onRetry: (reason) => tell(onProgress, { type: 'retry', data: { key, reason } }),
        send: (connection, accepted) =>
          connection.request(
            'rollback',
            { ...params, options: optionsFor(this.#link.welcome, params.options) },
            { onEvent: progressTo(onProgress, accepted, pass) },
          ),
      }),
    );
    return withOwnWarnings(result, this.#link.welcome, options);
  }

  /** Pushes now and after each change, until the watcher or the client is closed. */
  async watch(dir: string | URL, options: RemoteWatchOptions = {}): Promise<Watcher> {
    checkOptions('watch', options, watchOptionNames, 'begin');
    wireOptions(options);
    const { settleMs, pollMs, onProgress, onPush, onError = (error) => process.emitWarning(error) } = options;
    const { onWarning = (warning) => process.emitWarning(warning) } = options;
    const { signal } = this.#link;
    const watcher = await watchFolder(
      dir,
      { ...this.#buildOptions(options), settleMs, pollMs },
      {
        warn: (warning) => tell(onWarning, warning),
        failed: (error) => {
          void this.#report(error, options);
          tell(onError, error);
        },
        push: async (bundle, buildMs) => {
          tell(onProgress, { type: 'built', data: { modules: bundle.manifest.modules.length, ms: buildMs } });
          try {
            tell(
              onPush,
              await this.#push(async () => ({ bundle, buildMs }), { waitTimeoutMs: Infinity, ...options }),
            );
          } catch (error) {
            if (!signal.aborted) tell(onError, RootswapError.from(toFailure(error, 'internal', 'begin')));
            throw error;
          }
        },
      },
    );
    const close = (): Promise<void> => {
      signal.removeEventListener('abort', close);
      return watcher.close();
    };
    signal.addEventListener('abort', close);
    if (signal.aborted) await close();
    return { close };
  }

  status(): Promise<RegistryStatus> {
    return this.#ask('status', true, { registry: this.name });
  }

  /** Newest first. */
  async history(options: { limit?: number | undefined } = {}): Promise<PushRecord[]> {
    checkOptions('history', options, ['limit'], 'begin');
    return this.#ask('history', true, { registry: this.name, limit: whole('limit', options.limit, 1) });
  }

  /** Resolves once events flow. */
  subscribe(listener: (event: RemoteEvent) => void): Promise<Subscription> {
    return subscribe(this.#link, this.name, listener as (event: unknown) => void);
  }

  /** Never sent twice: if the connection ends first, it rejects with `outcome-unknown`. */
  async call(
    module: string,
    name: string,
    args: readonly unknown[] = [],
    options: CallOptions = {},
  ): Promise<unknown> {
    const { jsonDepth } = this.#link.welcome.limits;
    const checked = checkCall(module, name, args, options, jsonDepth);
    return this.#ask('call', false, { registry: this.name, module, export: name, ...checked });
  }

  /** Asks running operations to stop. */
  async abort(options: AbortOptions = {}): Promise<number> {
    checkAbort(options);
    return this.#ask('abort', false, { registry: this.name, options });
  }

  /** Takes in a target that is ahead of the store. */
  adopt(target: string): Promise<number | null> {
    return this.#ask('adopt', false, { registry: this.name, target });
  }

  /** Ends a target's membership. */
  evict(target: string): Promise<void> {
    return this.#ask('evict', false, { registry: this.name, target });
  }

  #ask<M extends Method>(method: M, repeatable: boolean, params: Params<M>): Promise<Result<M>> {
    return this.#link.run(`the ${method}`, repeatable, (connection) => connection.request(method, params));
  }

  /** The build's own error matters more than any from this. */
  async #report(error: unknown, { message }: PushOptions): Promise<void> {
    if (!(error instanceof RootswapError) || error.phase !== 'build' || error.code === 'invalid-option')
      return;
    const params = optionsFor(this.#link.welcome, { registry: this.name, failure: error.toJSON(), message });
    await this.#link
      .connection()
      .then((connection) => connection.request('report', params))
      .catch(() => {});
  }

  #buildOptions({ app, include, exclude, entries }: RemotePushOptions): BuildOptions {
    return { app, include, exclude, entries, limits: this.#link.welcome.limits };
  }

  async #build(source: Whole, options: RemotePushOptions): Promise<Built> {
    if (typeof source !== 'string' && !(source instanceof URL) && !isFiles(source)) {
      if (Array.isArray(source?.manifest?.modules) && source.artifacts instanceof Map)
        return { bundle: source };
      throw invalidOption(
        'A push takes the path of a folder, { files }, { patch }, or a bundle from build().',
        'begin',
      );
    }
    const started = performance.now();
    const bundle = await buildFor(this.name, source, this.#buildOptions(options));
    const buildMs = performance.now() - started;
    tell(options.onProgress, {
      type: 'built',
      data: { modules: bundle.manifest.modules.length, ms: buildMs },
    });
    return { bundle, buildMs };
  }

  #offer(bundle: Bundle, { onProgress }: RemoteRollbackOptions) {
    const onUpload = (data: UploadProgress): void => tell(onProgress, { type: 'upload', data });
    return { registry: this.name, bundle, base: this.#base, onUpload };
  }

  #patchSender<M extends 'patch' | 'patch.preview'>(
    method: M,
    source: PatchSource,
    given: RemotePushOptions,
  ): Send<Result<M>> {
    checkPatchOptions(given);
    const changes = [...checkPatch(source)];
    const patch = changes.map(([name, bytes]) => [name, bytes && bytes.length]);
    const payload = changes.flatMap(([, bytes]) => (bytes ? [bytes] : []));
    return async (connection, options, onEvent) => {
      if (!connection.welcome.patches)
        throw invalidOption(
          'A patch needs a newer rootswap on the orchestrator. Push { files } instead.',
          'begin',
        );
      return connection.request(method, { registry: this.name, patch, options } as Params<M>, {
        payload,
        onEvent,
      });
    };
  }

  async #push(built: () => Promise<Built>, options: RemotePushOptions): Promise<PushResult> {
    let warnings: Bundle['warnings'];
    const sender = async (): Promise<Send<PushResult>> => {
      const { bundle, buildMs } = await built();
      ({ warnings } = bundle);
      return async (connection, checked, onEvent) => {
        const described = {
          registry: this.name,
          options: checked,
          ...describeBuild(connection.welcome, bundle),
        };
        const result = await offerBundle<PushResult>(connection, {
          ...this.#offer(bundle, options),
          ask: (offer, payload) =>
            connection.request('push', { ...described, bundle: offer, buildMs }, { payload, onEvent }),
        });
        this.#base = bundle.manifest;
        return withOwnWarnings(result, connection.welcome, options, warnings);
      };
    };
    return this.#carry(sender, options).catch((error: unknown) =>
      Promise.reject(withAppAdvice(error, warnings)),
    );
  }

  /** Takes a push to its outcome. `sender` builds it, if this side does. */
  async #carry(sender: () => Promise<Send<PushResult>>, options: RemotePushOptions): Promise<PushResult> {
    const { key = randomUUID(), onProgress } = options;
    const checked = wireOptions({ ...options, key });
    // The turn is taken before the build, or a quick build would overtake a push made earlier.
    return this.#turns.take(async (pass) => {
      const send = await sender();
      let trial: TrialPush | undefined;
      const follow = (progress: PushProgress): void => {
        if (progress.type === 'canary') trial = progress.data;
        onProgress?.(progress);
      };
      return pushToOutcome(this.#link, {
        key,
        onRetry: (reason) => tell(onProgress, { type: 'retry', data: { key, reason } }),
        send: async (connection, accepted) => {
          // Repeating the key of a lost trial would start another, though the candidate may have caused the loss.
          if (trial) await recordOfTrial(readerOn(connection, this.name), trial);
          return send(
            connection,
            optionsFor(connection.welcome, checked),
            progressTo(follow, accepted, pass),
          );
        },
      });
    });
  }
}

/** Sends one push, or its preview, on one connection. */
type Send<T> = (
  connection: Connection,
  options: Params<'push'>['options'],
  onEvent?: (event: unknown) => void,
) => Promise<T>;

interface Built {
  bundle: Bundle;
  buildMs?: number;
}

function progressTo(onProgress: RemoteRollbackOptions['onProgress'], ...onAccepted: (() => void)[]) {
  return (given: unknown): void => {
    const event = given as PushProgress | { type: 'accepted' };
    if (event.type === 'accepted') for (const call of onAccepted) call();
    else onProgress?.(event);
  };
}
