import type { Permit } from '../protocol/trial.js';
import { toFailure } from '../model/errors.js';
import type { Permits } from './trial/permits.js';
import type { Trial, TrialParts } from './trial/trial.js';

let code: typeof import('./trial/index.js') | undefined;

/** Most targets never see a canary, so its code is loaded at the first permit. The simulator loads it beforehand. */
export async function loadTrialCode(): Promise<void> {
  code ??= await import('./trial/index.js');
}

/** Takes permits, and runs the trial that the agent's statechart begins. */
export class Trials {
  readonly #parts: TrialParts;
  #permits: Permits | undefined;
  #permit: Permit | undefined;
  #trial: Trial | undefined;

  constructor(parts: TrialParts) {
    this.#parts = parts;
  }

  receive(permit: Permit): void {
    const { link, warn, send } = this.#parts;
    if (!code) {
      const { welcome } = link;
      return void loadTrialCode().then(
        () => link.welcome === welcome && this.receive(permit),
        (error: unknown) => warn(toFailure(error, 'internal', 'prepare')),
      );
    }
    if (!(this.#permits ??= new code.Permits(this.#parts)).take(permit)) return;
    this.#permit = permit;
    send({ type: 'permit', turn: permit.turn });
  }

  begin(): void {
    this.#trial = new code!.Trial(this.#parts, this.#permit!);
  }

  apply(): void {
    this.#trial!.apply(this.#permit!);
  }

  pause(): void {
    this.#trial!.pause();
  }

  report(): void {
    this.#trial?.report();
  }

  end(swapping: boolean): void {
    this.#trial!.end(swapping);
    this.#trial = undefined;
  }
}
