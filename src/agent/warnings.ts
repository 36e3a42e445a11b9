import type { Emitter } from '../model/emitter.js';
import { type Failure, RootswapError } from '../model/errors.js';
import { maxReported } from '../protocol/messages.js';
import type { AgentEvents } from './events.js';
import type { AgentSettings } from './options.js';

/** Cuts a failure from an engine to the lengths that the wire protocol allows. */
export function bounded(failure: Failure): Failure {
  return RootswapError.from(failure).toJSON();
}

interface WarningParts {
  settings: Pick<AgentSettings, 'name' | 'logger' | 'clock'>;
  events: Pick<Emitter<AgentEvents>, 'emit' | 'emitOrKeep'>;
  tellOrchestrator(warning: Failure): void;
}

/** Takes an agent's warnings to its log, its `warning` listeners and its orchestrator. */
export class Warnings {
  readonly #parts: WarningParts;
  /** Warnings that wait for `connect()` to resolve, since nobody can listen before that. */
  #early: Failure[] | undefined = [];
  /** The orchestrator retries a failed catch-up for ever, so the same failure is emitted only once. */
  #lastCatchUpFailure: string | undefined;

  constructor(parts: WarningParts) {
    this.#parts = parts;
  }

  /** The warnings that no listener has heard yet. */
  get early(): readonly Failure[] {
    return this.#early ?? [];
  }

  /** Logs a warning, emits it and sends it to the orchestrator. */
  warn(given: Failure): void {
    const failure = bounded(given);
    this.log(failure);
    this.emit(failure);
    this.#parts.tellOrchestrator(failure);
  }

  log({ code, module, message }: Failure): void {
    this.#parts.settings.logger.warn({ code, module }, message);
  }

  emit(failure: Failure): void {
    if (!this.#early) this.#parts.events.emit('warning', failure);
    else if (this.#early.length < maxReported) this.#early.push(failure);
  }

  /** Emits the early warnings, once the caller of `connect()` has had a turn to add listeners. */
  connected(): void {
    const flush = (): void => {
      for (const failure of this.early) this.#parts.events.emit('warning', failure);
      this.#early = undefined;
    };
    if (this.early.length === 0) flush();
    else this.#parts.settings.clock.setTimeout(flush, 0);
  }

  /** A refused push is reported to whoever pushed. A failed catch-up has no such caller, so it is emitted here. */
  catchUpFailed(failure: Failure, wanted: number, active: number | undefined): void {
    const { settings, events } = this.#parts;
    const kept = active === 0 ? 'the code on disk' : `generation ${active}`;
    const fate = active === undefined ? 'has no code to run' : `stays on ${kept}`;
    const message = `${settings.name} cannot load generation ${wanted}, and ${fate}: ${failure.message}`;
    if (message !== this.#lastCatchUpFailure) events.emitOrKeep('warning', bounded({ ...failure, message }));
    this.#lastCatchUpFailure = message;
  }
}
