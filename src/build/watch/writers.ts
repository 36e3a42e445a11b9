// File events do not say who wrote. A JSON file that a program writes is told from a person's by its timing.
import { RootswapError } from '../../model/errors.js';
import { statOf } from '../scan.js';

/** One save can make several events. */
const oneWriteMs = 50;
/** Nobody saves `manyWrites` times in a row with pauses shorter than this. */
const pauseMs = 1000;
const manyWrites = 4;
/** A timer's periods differ by less than this much, or this share. */
const jitter = { ms: 50, share: 0.03 };
/** A push that has lasted longer is waiting for something, and no longer loading code. */
const loadingMs = 5000;
/** Code that has just been loaded may take this long to write. */
const echoMs = 500;
/** How many pushes of a waiting file must be followed by a write, to show that pushing causes them. */
const echoesForProof = 5;
/** A write during the push itself is far better proof than one just after it, and counts as this many. */
const echoesWhileLoading = 9;

const reasons = {
  load: 'is written whenever the code loads',
  timer: 'is written on a timer',
  often: 'is written again and again',
};

class Writer {
  /** When its last few writes began, oldest first. */
  writes: number[] = [];
  /** When it last changed, by the watcher's clock and by the file system's. */
  changedAt = -Infinity;
  ctimeMs = -Infinity;
  /** How many of its writes in a row came while a push was loading. */
  whileLoading = 0;
  /** How many pushes in a row that ended its wait were followed by a write. */
  echoes = 0;
  /** The file's last write was pushed because no further write followed in time. */
  released = false;
  /** Set while the file's push is put off: how long the file must stay unchanged. */
  waitMs: number | undefined;
  /** The kinds of wait that the user has been told of. */
  readonly told = new Set<string>();
}

function onTimer(gaps: number[]): boolean {
  const longest = Math.max(...gaps);
  return longest - Math.min(...gaps) < Math.max(jitter.ms, longest * jitter.share);
}

/** Keeps the JSON files that a program writes from starting pushes. They still go with any other push. */
export class Writers {
  readonly #writers = new Map<string, Writer>();
  readonly #warn: (warning: RootswapError) => void;
  /** The modules that were there at the start. */
  #first: ReadonlyMap<string, unknown> | undefined;
  #push = { begunAt: -Infinity, endedAt: -Infinity };

  constructor(warn: (warning: RootswapError) => void) {
    this.#warn = warn;
  }

  begin(modules: ReadonlyMap<string, unknown>): void {
    this.#first ??= modules;
  }

  /** Notes that a push begins. Returns what to call when it has ended. */
  pushing(): () => void {
    const push = (this.#push = { begunAt: performance.now(), endedAt: Infinity });
    return () => void (push.endedAt = performance.now());
  }

  /** Whether changes to the module of this name are being held back. */
  holds(name: string | undefined): boolean {
    return name !== undefined && this.#writers.get(this.#keyOf(name))?.waitMs !== undefined;
  }

  get holding(): boolean {
    return [...this.#writers.values()].some(({ waitMs }) => waitMs !== undefined);
  }

  /** When the next file will have been still for long enough. */
  get dueAt(): number {
    let first = Infinity;
    for (const { changedAt, waitMs = Infinity } of this.#writers.values())
      first = Math.min(first, changedAt + waitMs);
    return first;
  }

  /** Stops holding the files that have come to rest, and says whether there were any. */
  release(): boolean {
    const now = performance.now();
    const due = [...this.#writers.values()].filter(
      ({ changedAt, waitMs = Infinity }) => changedAt + waitMs <= now,
    );
    for (const writer of due) Object.assign(writer, { waitMs: undefined, released: true });
    return due.length > 0;
  }

  /** Notes that a module's file may have been written. An event and a reading may both tell of one write. */
  note(name: string, file: string): void {
    if (!this.#first || !name.endsWith('.json')) return;
    const ctimeMs = statOf(file)?.ctimeMs;
    const key = this.#keyOf(name);
    const writer = this.#writers.get(key) ?? new Writer();
    if (ctimeMs === undefined || ctimeMs <= writer.ctimeMs) return;
    this.#writers.set(key, writer);
    const now = performance.now();
    const last = writer.writes.at(-1) ?? -Infinity;
    Object.assign(writer, { ctimeMs, changedAt: now });
    if (now - last < oneWriteMs && last > this.#push.begunAt) return;
    writer.writes = [...writer.writes, now].slice(-manyWrites);
    const reason = this.#judge(writer, now);
    const wait = reason === 'load' ? 'wait longer each time' : 'start no push until it has come to rest';
    if (!reason || writer.told.has(wait)) return;
    writer.told.add(wait);
    const message = `${key} ${reasons[reason]}, so a program seems to be writing it, and its changes ${wait}. Have the program write outside the watched folder, or exclude the file and read it with fs.`;
    this.#warn(new RootswapError('folder-changed', 'build', message, { module: name }));
  }

  /** Decides whether the write that has just come waits, and gives the reason if it does. */
  #judge(writer: Writer, now: number): keyof typeof reasons | undefined {
    const { begunAt, endedAt } = this.#push;
    const loading = now < Math.min(endedAt, begunAt + loadingMs);
    const echo = loading || (now >= endedAt && now < endedAt + echoMs);
    writer.whileLoading = loading ? writer.whileLoading + 1 : 0;
    const again = writer.released && echo;
    if (writer.released)
      writer.echoes = echo ? Math.max(writer.echoes + 1, loading ? echoesWhileLoading : 0) : 0;
    writer.released = false;

    const gaps = writer.writes.slice(1).map((at, index) => at - writer.writes[index]!);
    const many = writer.writes.length === manyWrites;
    const longest = Math.max(...gaps);
    const proven = writer.echoes >= echoesForProof;
    // A script that edits the file as soon as its last edit is live looks the same, so no wait is for ever.
    if (echo && proven) writer.waitMs = pauseMs * 2 ** (writer.echoes - echoesForProof + 1);
    else if (many && onTimer(gaps)) writer.waitMs = Math.max(pauseMs, longest * 1.5);
    else if (again || writer.whileLoading > 1 || (many && longest < pauseMs)) writer.waitMs = pauseMs;
    // A write to a file that waits only makes it wait longer, unless it waits for an edit such as this.
    else if (proven) writer.waitMs = undefined;
    if (writer.waitMs === undefined) return undefined;
    if ((echo && proven) || writer.whileLoading > 1) return 'load';
    return writer.waitMs > pauseMs ? 'timer' : 'often';
  }

  /** New files with a number in their name, such as one for each session, count as one file. */
  #keyOf(name: string): string {
    return this.#first?.has(name) ? name : name.replace(/(?<=^|\/)(?=[^/]*\d)[^/]*\.json$/, '*.json');
  }
}
