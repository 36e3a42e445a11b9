// watch/ rebuilds and pushes a folder when its files change, once their writers have finished.
import path from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { deferred } from '../../model/clock.js';
import { RootswapError } from '../../model/errors.js';
import { recall } from '../cache.js';
import { withInputs } from '../folder-inputs.js';
import type { Settings, Watcher, WatchOptions, WatchSink } from '../options.js';
import { withOrigin } from '../origin.js';
import type { Pass } from '../pass-types.js';
import { runPass, sameOutcome } from '../pass.js';
import { realFolder, statOf } from '../scan.js';
import { Changes } from './changes.js';
import { Directories } from './directories.js';
import { differences, doubtsAbout, gitLockOf } from './doubts.js';
import { Links } from './links.js';
import { Outbox } from './outbox.js';
import { platformOf } from './platform.js';
import { Revision } from './revision.js';
import { Writers } from './writers.js';

/** How long the folder must have been still before an outcome is believed. The build runs meanwhile. */
const stillMs = {
  oneSave: 4,
  burst: 60,
  /** A failure, or a file that has gone or looks cut short. */
  doubtful: 250,
  /** Git may also hold its lock while someone types a commit message, or have crashed with it. */
  gitLocked: 2000,
};
/** The system drops events when too many come at once, so after this many files every file is read. */
const maxSaved = 32;
/** How often to look where no event will come: at git's lock, and at the folder itself. */
const gitPollMs = 20;
const fallbackPollMs = 500;
/** When to say that a folder which never comes to rest is not being pushed. */
const restlessMs = 5000;

class FolderWatcher {
  /** Settles when the first outcome has been handed over. */
  readonly started = deferred();
  readonly #settings: Settings;
  readonly #options: WatchOptions;
  readonly #outbox: Outbox;
  readonly #changes: Changes;
  readonly #platform = platformOf(process.platform);
  readonly #directories = new Directories((file) => this.#notice(file));
  readonly #revision = new Revision();
  readonly #links = new Links((warning) => this.#outbox.warn(warning));
  readonly #writers = new Writers((warning) => this.#outbox.warn(warning));

  /** Paths reported and not yet sorted; undefined stands for any. */
  #reported = new Set<string | undefined>();
  /** What the next pass must read. */
  #saved = new Set<string>();
  #reshaped = true;
  #changedAt = -Infinity;
  #reportedAt = -Infinity;

  #pass: Pass | undefined;
  #pushed: Pass['modules'] | undefined;
  #inode: number | undefined;
  #gitLock: string | undefined;
  /** Ends the current sleep. */
  #wake = (): void => {};
  #closed = false;

  constructor(settings: Settings, options: WatchOptions, sink: WatchSink) {
    this.#settings = settings;
    this.#options = options;
    this.#outbox = new Outbox(sink, () => this.#writers.pushing());
    this.#changes = new Changes(settings);
    this.#pass = recall(settings.dir);
  }

  async run(): Promise<void> {
    await this.#round(true);
    this.started.resolve();
    while (!this.#closed) {
      const { pollMs } = this.#options;
      const deadline = Math.min(performance.now() + (pollMs ?? fallbackPollMs), this.#writers.dueAt);
      if (await this.#changesBefore(deadline)) await this.#round(true);
      else if (pollMs !== undefined || this.#isBlind()) await this.#round(false);
      if (this.#pass?.listing && !this.#closed) this.#revision.refresh(this.#pass.listing.root);
      if (this.#writers.release()) {
        this.#reshaped = true;
        await this.#round(true);
      }
    }
  }

  close(): void {
    this.#closed = true;
    this.#directories.close();
    this.#links.close();
    this.#outbox.close();
    this.#wake();
  }

  /** No event comes when a directory or link above the folder is replaced. */
  #isBlind(): boolean {
    return this.#directories.incomplete || statOf(this.#settings.dir)?.ino !== this.#inode;
  }

  #realRoot(): string | undefined {
    try {
      return realFolder(this.#settings.dir);
    } catch {
      // The pass reports that the folder is missing.
      return undefined;
    }
  }

  #notice(file: string | undefined): void {
    this.#reported.add(file);
    this.#reportedAt = performance.now();
    this.#wake();
  }

  /** Whether there is anything for a pass to do. */
  #sortReported(): boolean {
    for (const file of this.#reported) if (this.#isHeldBack(file)) this.#reported.delete(file);
    for (const file of this.#reported) {
      const change =
        file === undefined || !this.#pass
          ? 'reshaped'
          : this.#changes.classify(file, this.#pass, this.#directories.has(file));
      if (change === 'litter') continue;
      this.#changedAt = this.#reportedAt;
      if (change === 'saved' && this.#saved.size < maxSaved) this.#saved.add(file!);
      else {
        this.#reshaped = true;
        break;
      }
    }
    this.#reported.clear();
    return this.#reshaped || this.#saved.size > 0;
  }

  /** Notes a write to a JSON file, and says whether to pass over it as a program's. */
  #isHeldBack(file: string | undefined): boolean {
    const pass = this.#pass;
    const name = file && pass && this.#changes.jsonName(file, pass);
    if (!name) return false;
    this.#writers.note(name, file);
    // A reading that caught the program half-way through a write must be repeated.
    if (this.#writers.holds(pass.failure?.module) || pass.failure?.module === name) return false;
    // A file that came and went unread is the temporary one of a write by rename.
    return this.#writers.holds(name) || (!pass.modules.has(name) && !statOf(file));
  }

  /** Whether two readings differ in nothing but files that are held back. */
  #onlyHeldBack(before: Pass['modules'] | undefined, pass: Pass): boolean {
    if (!before || !pass.bundle || !this.#writers.holding) return false;
    const changed = differences(before, pass.modules);
    return changed.length > 0 && changed.every(({ name }) => this.#writers.holds(name));
  }

  /** Waits for a change, and gives false if none has come by `deadline` or the watcher is closed. */
  async #changesBefore(deadline: number): Promise<boolean> {
    while (!this.#closed) {
      const late = performance.now() >= deadline;
      // Two turns, so that one poll for events lies wholly after the deadline, whichever phase this is.
      if (late) await nextTurn();
      await nextTurn();
      if (this.#sortReported()) return !this.#closed;
      if (late || this.#closed) break;
      const waitMs = deadline - performance.now();
      if (waitMs < 1) continue;
      let timer: NodeJS.Timeout | undefined;
      await new Promise<void>((resolve) => {
        this.#wake = resolve;
        timer = setTimeout(resolve, waitMs);
      });
      clearTimeout(timer);
    }
    return false;
  }

  async #read(): Promise<Pass> {
    const previous = this.#pass;
    // Files that are held back have changed unread, and a push takes them as they are.
    this.#reshaped ||= this.#writers.holding;
    const saved = this.#reshaped || !previous?.bundle || this.#saved.size === 0 ? undefined : this.#saved;
    this.#saved = new Set();
    this.#reshaped = false;
    const observe = this.#directories.watch;
    if (!saved) {
      this.#inode = statOf(this.#settings.dir)?.ino;
      this.#directories.begin(this.#platform.recursive ? this.#realRoot() : undefined);
      // The folder itself can be replaced, and configuration can appear beside it.
      observe(path.dirname(this.#settings.dir));
    }
    const pass = (this.#pass = await runPass(this.#settings, { previous, saved, observe }));
    if (!saved) {
      this.#directories.prune();
      this.#gitLock = pass.listing && gitLockOf(pass.listing.root);
      // Where the system reports nothing, only a reading shows what was written.
      for (const { name, file } of differences(previous?.proven ?? pass.proven, pass.proven))
        this.#writers.note(name, file);
    }
    return pass;
  }

  /** Builds until the folder has been still for long enough, then hands over what it holds. */
  async #round(reported: boolean): Promise<void> {
    const begunAt = performance.now();
    let buildMs = 0;
    while (!this.#closed) {
      const before = this.#pass;
      const readAt = performance.now();
      const pass = await this.#read();
      buildMs += performance.now() - readAt;
      // With no events to go by, only a second reading shows that the folder is still.
      const unconfirmed =
        !reported &&
        !sameOutcome(before, pass) &&
        !this.#onlyHeldBack(before?.bundle && before.modules, pass);
      if (unconfirmed) this.#changedAt = performance.now();

      const doubts = this.#pushed && pass.bundle && doubtsAbout(this.#pushed, pass.modules);
      let still = this.#options.settleMs ?? stillMs.oneSave;
      if (pass.failure || doubts?.cutShort) still = Math.max(still, stillMs.doubtful);
      else if (doubts?.changed !== 1 || unconfirmed) still = Math.max(still, stillMs.burst);

      if ((await this.#staysStill(still + this.#platform.eventLagMs)) && !unconfirmed) {
        // An app may well have an empty style sheet or template.
        const emptied = this.#settings.app === undefined ? doubts?.emptied : undefined;
        const error = pass.failure ? RootswapError.from(pass.failure) : emptied;
        if (error) return this.#outbox.fail(error);
        if (this.#onlyHeldBack(this.#pushed, pass)) return;
        const { root } = pass.listing!;
        const git = await this.#revision.of(root, pass.bundle!.manifest.digest, this.#changedAt);
        // Git's answer is about another folder than was built, if that has changed meanwhile.
        if (this.#closed || this.#sortReported()) continue;
        this.#writers.begin(pass.modules);
        this.#pushed = pass.modules;
        const bundle = withOrigin(withInputs(this.#settings, pass), root, git, (at, name) =>
          this.#links.digestOf(at, name, root),
        );
        return this.#outbox.push(bundle, buildMs, reported);
      }
      if (performance.now() - begunAt > restlessMs && !this.#closed) {
        const message = `The folder ${this.#settings.dir} keeps changing, and is not pushed until it is still. Exclude any files that a program keeps writing.`;
        this.#outbox.fail(new RootswapError('folder-changed', 'build', message));
        this.started.resolve();
      }
    }
  }

  async #staysStill(ms: number): Promise<boolean> {
    let deadline = this.#changedAt + ms;
    for (;;) {
      const locked = this.#gitLock !== undefined && statOf(this.#gitLock) !== undefined;
      if ((await this.#changesBefore(deadline)) || this.#closed) return false;
      if (!locked || performance.now() > this.#changedAt + stillMs.gitLocked) return true;
      deadline = performance.now() + gitPollMs;
    }
  }
}

export async function startWatching(
  settings: Settings,
  options: WatchOptions,
  sink: WatchSink,
): Promise<Watcher> {
  realFolder(settings.dir);
  const watcher = new FolderWatcher(settings, options, sink);
  void watcher.run();
  await watcher.started.promise;
  return { close: async () => watcher.close() };
}
