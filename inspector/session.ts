import { createContext } from 'preact';
import { useContext } from 'preact/hooks';
import type { Log } from '../src/feed/log.js';
import type { FeedState } from '../src/feed/state.js';
import { stepFilter } from './filter.js';
import { Live } from './link/live.js';
import { Notices } from './notices.js';
import { openRecording, type Source } from './source.js';

/** What the address's fragment says, so that a reload or a link shows the same. */
export type Route = Partial<
  Record<
    | 'view'
    | 'registry'
    | 'recording'
    | 'target'
    | 'push'
    | 'generation'
    | 'order'
    | 'actor'
    | 'chart'
    | 'source',
    string
  >
>;

/** However fast entries come, the page is drawn no more often than this. */
const drawEveryMs = 100;
/** While they keep coming it is drawn ever less often, down to this. */
const busyDrawEveryMs = 500;

/** All that the views read: a source, a place in its log, and a route. */
export class Session {
  readonly live = new Live(() => this.#drawSoon());
  recording: Source | undefined;
  /** The recording that the address names is on its way. */
  fetching = false;
  route: Route = {};
  /** Time travel. The log is a copy, so the feed goes on beside it. */
  paused: { log: Log; index: number } | undefined;
  readonly notices = new Notices(() => this.#draw());
  /** The registries whose rollback has no outcome yet. */
  readonly rollingBack = new Set<string>();
  /** The fragment that `route` was read from. */
  #hash = '';
  #due = false;
  #drawn = { at: 0, afterMs: 0 };
  readonly #draw: () => void;

  constructor(draw: () => void) {
    this.#draw = draw;
  }

  get source(): Source {
    return this.recording ?? this.live;
  }

  get log(): Log {
    return this.paused?.log ?? this.source.log;
  }

  /** The last entry that is shown. */
  get index(): number {
    return this.paused?.index ?? this.log.entries.length - 1;
  }

  get feed(): FeedState {
    return this.paused ? this.log.at(this.index) : this.log.head;
  }

  /** Nobody acts on a view of the past. */
  get operates(): boolean {
    return !this.recording && !this.paused && this.live.operates;
  }

  /** What is shown is the last that was heard, and may no longer be so. */
  get stale(): boolean {
    return !this.recording && !this.paused && this.live.state !== 'live';
  }

  start(): void {
    addEventListener('hashchange', () => this.#readAddress());
    this.fetching = new URLSearchParams(location.hash.slice(1)).has('recording');
    this.#readAddress();
    if (this.fetching) void this.#fetchRecording(this.route.recording!);
    else if (this.live.state === 'signed-out' && !this.live.failure) this.live.resume();
  }

  /** A link to a view, which keeps the source and the filter. */
  href(route: Route): string {
    const { registry, recording, actor } = this.route;
    const fields = Object.entries({ registry, recording, actor, ...route }).filter(([, value]) => value);
    return `#${new URLSearchParams(fields as string[][])}`;
  }

  go(route: Route): void {
    location.hash = this.href(route);
  }

  /** Writes a default into the address, so that it stays chosen, and Back and a copied link lead to it. */
  settle(route: Route): void {
    // A link was followed, and its `hashchange` is still to come.
    if (location.hash !== this.#hash) return;
    this.route = { ...this.route, ...route };
    history.replaceState(null, '', this.href(this.route));
    this.#hash = location.hash;
  }

  signOut(): void {
    this.live.signOut();
    this.live.show(undefined);
    this.route = {};
    this.settle({});
  }

  seek(index: number): void {
    const log = this.paused?.log ?? this.source.log.freeze();
    this.paused = { log, index: Math.max(0, Math.min(index, log.entries.length - 1)) };
    this.#draw();
  }

  /** Moves to the next entry that the filters let through. */
  step(by: 1 | -1): void {
    const { entries } = this.log;
    const isStep = stepFilter(this.log, this.route);
    let index = this.index + by;
    while (entries[index] && !isStep(entries[index]!, index)) index += by;
    this.seek(entries[index] ? index : this.index);
  }

  resume(): void {
    this.paused = undefined;
    this.#draw();
  }

  async open(file: Blob, name: string): Promise<void> {
    this.recording = openRecording(await file.arrayBuffer(), name);
    this.resume();
  }

  closeRecording(): void {
    this.recording = undefined;
    this.resume();
  }

  #fetchRecording(secret: string): Promise<void> {
    const load = async (): Promise<void> => {
      const response = await fetch(`recordings/${encodeURIComponent(secret)}`);
      if (!response.ok) throw new Error('No recording is at this address. Run `rootswap inspect` again.');
      await this.open(await response.blob(), 'The file');
    };
    return this.notices.follow(() => load().finally(() => (this.fetching = false)));
  }

  #readAddress(): void {
    const hash = (this.#hash = location.hash);
    const { ticket, ...route } = Object.fromEntries(new URLSearchParams(hash.slice(1)));
    const registry = route.registry || (ticket === undefined ? this.live.title : undefined);
    if (ticket !== undefined || registry !== this.live.title) this.paused = undefined;
    this.route = route;
    this.live.show(registry);
    if (registry && !route.registry) this.settle({ registry });
    if (ticket !== undefined) {
      // The ticket must not stay in the address bar, to be copied or shown on a shared screen.
      this.settle({});
      this.live.signIn(`#ticket=${ticket}`);
    }
    this.#draw();
  }

  #drawSoon(): void {
    if (this.live.state === 'signed-out' && !this.recording) this.paused = undefined;
    if (this.live.title && !this.route.registry) this.settle({ registry: this.live.title });
    if (this.#due) return;
    this.#due = true;
    const busy = performance.now() - this.#drawn.at < drawEveryMs;
    const afterMs = busy ? Math.min(this.#drawn.afterMs + drawEveryMs / 2, busyDrawEveryMs) : drawEveryMs;
    setTimeout(() => {
      this.#due = false;
      this.#draw();
      this.#drawn = { at: performance.now(), afterMs };
    }, afterMs);
  }
}

/** The value is made anew for each drawing, since the session changes in place. */
export const SessionContext = createContext<{ session: Session } | undefined>(undefined);
export const useSession = (): Session => useContext(SessionContext)!.session;
