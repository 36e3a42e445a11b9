import os from 'node:os';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import { compile, type Compiled } from './compile.js';
import type { TransformInput } from './transform/types.js';

/** Below this many files a thread costs more than it saves: it has to load and warm up the compilers again. */
const worthSharing = 300;
const batchSize = 8;
const maxThreads = 3;
const idleMs = 5 * 60_000;

/** A worker thread. It keeps the process alive only while it has work. */
class Thread {
  /** False if it could not start, as when a bundler has left its file behind. */
  readonly started: Promise<boolean>;
  readonly #worker = new Worker(new URL('./worker.js', import.meta.url), { execArgv: [] });
  readonly #waiting: ((results: Compiled[] | undefined) => void)[] = [];
  readonly #idle = setTimeout(() => this.#retire(), idleMs).unref();

  constructor() {
    this.started = new Promise((resolve) => {
      this.#worker.on('message', (results: Compiled[] | 'started') => {
        if (results === 'started') return resolve(true);
        this.#waiting.shift()?.(results);
        if (this.#waiting.length === 0) this.#worker.unref();
      });
      this.#worker.on('error', () => (threadsWork = false));
      this.#worker.on('exit', () => {
        resolve(false);
        threads.delete(this);
        for (const answer of this.#waiting.splice(0)) answer(undefined);
      });
    });
    this.#worker.unref();
  }

  /** Undefined if the thread has ended. */
  async compile(inputs: TransformInput[]): Promise<Compiled[] | undefined> {
    if (!threads.has(this)) return undefined;
    this.#idle.refresh();
    this.#worker.ref();
    // A small Buffer is a view of a shared pool, all of which would be copied.
    this.#worker.postMessage(inputs.map((input) => ({ ...input, source: new Uint8Array(input.source) })));
    return new Promise((resolve) => this.#waiting.push(resolve));
  }

  #retire(): void {
    threads.delete(this);
    void this.#worker.terminate();
  }
}

const threads = new Set<Thread>();
let threadsWork = true;

function startThreads(files: number): Thread[] {
  const wanted = Math.min(os.availableParallelism() - 1, maxThreads, Math.floor(files / worthSharing));
  try {
    while (threadsWork && threads.size < wanted) threads.add(new Thread());
  } catch {
    // Node's permission model can forbid threads.
    threadsWork = false;
  }
  return [...threads].slice(0, wanted);
}

/** Compiles on this thread and on as many others as pay. Nothing waits for a thread to start. */
export async function compileAll(inputs: readonly TransformInput[]): Promise<Compiled[]> {
  const results: Compiled[] = [];
  const shared: Promise<void>[] = [];
  let next = 0;

  async function drain(run: (batch: TransformInput[]) => Promise<Compiled[]>): Promise<void> {
    while (next < inputs.length) {
      const from = next;
      next += batchSize;
      (await run(inputs.slice(from, next))).forEach((result, at) => (results[from + at] = result));
    }
  }

  async function here(batch: TransformInput[]): Promise<Compiled[]> {
    const compiled = await Promise.all(batch.map(compile));
    // Sockets and the other threads are served between batches.
    if (next < inputs.length) await nextTurn();
    return compiled;
  }

  for (const thread of inputs.length < worthSharing ? [] : startThreads(inputs.length)) {
    const there = async (batch: TransformInput[]): Promise<Compiled[]> =>
      (await thread.compile(batch)) ?? here(batch);
    // Two batches at a time, so that it has the next while this thread is busy.
    void thread.started.then((started) => started && shared.push(drain(there), drain(there)));
  }
  await drain(here);
  await Promise.all(shared);
  return results;
}
