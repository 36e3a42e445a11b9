import { modulesOf, sourceOf } from './code.js';
import type { Entry, ModuleList, SourceText } from '../../feed/types.js';
import { Log } from '../../feed/log.js';
import { formatRecording } from '../../feed/recording.js';
import { Tap } from './tap.js';
import { emptyFeedState, keptPushes } from '../../feed/state.js';
import type { InspectedOrchestrator } from './inspected.js';

export interface RecorderOptions {
  registry: string;
  /** Shown at the top of the page. Default: the registry's name. */
  title?: string | undefined;
}

const maxWeight = 200_000;

/**
 * Records a registry for `rootswap inspect`, across restarts and failovers. It sets no timer, draws on no random
 * source of the orchestrator's and reads no store, so a simulated run is the same with it as without.
 *
 * @example
 * const recorder = new Recorder({ registry: 'shop', title: 'seed 42' });
 * recorder.watch(orchestrator);
 * recorder.note('web-1 is cut off');
 * fs.writeFileSync('seed-42.rootswap.json', recorder.text());
 */
export class Recorder {
  readonly #registry: string;
  readonly #title: string;
  readonly #log = new Log(emptyFeedState(), maxWeight);
  readonly #open = new Set<ReturnType<typeof Tap.open>>();
  readonly #code = new Map<number, { list: ModuleList; sources: Map<string, SourceText> }>();
  /** The orchestrator that has led in the highest epoch. One that has yet to learn of its successor is not recorded. */
  #leader: { orchestrator: InspectedOrchestrator; epoch: number } | undefined;

  constructor({ registry, title = registry }: RecorderOptions) {
    this.#registry = registry;
    this.#title = title;
  }

  /** Call it for each orchestrator, whether it leads or not. Returns a function that stops watching it. */
  watch(orchestrator: InspectedOrchestrator): () => void {
    const opened = Tap.open(orchestrator, this.#registry, (entries) => this.#take(orchestrator, entries));
    this.#open.add(opened);
    return () => void (opened.close(), this.#open.delete(opened));
  }

  /** Adds a line to the event log. */
  note(text: string): void {
    this.#flush();
    const leading = [...this.#open].find(({ tap }) => tap.session);
    this.#log.add([{ type: 'rootswap.note', at: leading?.tap.now() ?? this.#log.head.at, text }]);
  }

  /** The contents of the file. Recording goes on. */
  text(): string {
    this.#flush();
    const code = [...this.#code.values()];
    const sources = Object.fromEntries(code.flatMap(({ sources }) => [...sources]));
    return formatRecording({
      title: this.#title,
      log: this.#log,
      modules: code.map(({ list }) => list),
      sources,
    });
  }

  #flush(): void {
    for (const { tap } of this.#open) tap.flush();
  }

  #take(orchestrator: InspectedOrchestrator, entries: readonly Entry[]): void {
    const [first] = entries;
    const epoch = first?.type === 'rootswap.sync' ? first.status.epoch : null;
    if (epoch !== null && (epoch >= (this.#leader?.epoch ?? 0) || !this.#leader?.orchestrator.term)) {
      this.#leader = { orchestrator, epoch };
    }
    if (orchestrator !== this.#leader?.orchestrator) return;
    this.#log.add(entries);

    const session = orchestrator.term?.find(this.#registry);
    for (const { generation } of this.#log.head.summary?.generations.slice(0, keptPushes).reverse() ?? []) {
      const list = !this.#code.has(generation) && modulesOf(session, generation);
      if (!list) continue;
      const known = this.#code.get(Math.max(...this.#code.keys()))?.sources;
      const texts = list.modules.map(
        ({ artifact }) => [artifact, known?.get(artifact) ?? sourceOf(session, artifact)] as const,
      );
      this.#code.set(generation, { list, sources: new Map(texts) });
      if (this.#code.size > keptPushes * 2) this.#code.delete(this.#code.keys().next().value!);
    }
  }
}
