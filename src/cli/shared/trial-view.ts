// Shows a trial while it runs, and its refusal.
import type { CanaryResult, CanaryStatus } from '../../model/canary.js';
import type { Failure } from '../../model/errors.js';
import type { ConnectionFlags } from './connect.js';
import { canRedraw, note, redraw, showFailure, style } from './output.js';
import { resultLines, stage, statusLines, statusSummary } from './trial-words.js';

type View = 'live' | 'lines' | 'none';

const redrawMs = 1000;
/** Often enough that CI does not take a long step for a hang, and seldom enough for its log. */
const lineMs = 10_000;

export function viewFor({ json, progress }: { json?: boolean; progress?: boolean }): View {
  if (!(progress ?? !json)) return 'none';
  return canRedraw() ? 'live' : 'lines';
}

/** On standard error: a block that is redrawn, or a line at each step and every so often. */
export class TrialView {
  readonly #view: View;
  #status: CanaryStatus | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(view: View) {
    this.#view = view;
  }

  get began(): boolean {
    return this.#status !== undefined;
  }

  update(status: CanaryStatus): void {
    const moved = !this.#timer || stage(status) !== stage(this.#status!);
    this.#status = status;
    if (this.#view === 'none') return;
    const live = this.#view === 'live';
    this.#timer ??= setInterval(() => this.#show(), live ? redrawMs : lineMs).unref();
    if (live || moved) this.#show();
  }

  /** Until the next update. */
  stop(): void {
    if (!this.#timer) return;
    clearInterval(this.#timer);
    this.#timer = undefined;
    redraw([]);
  }

  #show(): void {
    if (this.#view === 'live') redraw([[], ...statusLines(this.#status!), []]);
    else note(style('cyan', 'canary   '), statusSummary(this.#status!));
  }
}

export function showRefusal(failure: Failure, trial: CanaryResult | undefined): void {
  if (trial) for (const line of resultLines(trial)) note(...line);
  showFailure(failure, 'refused');
}

/** What to type next, for someone who stopped watching. */
export function trialGoesOn({ registry }: ConnectionFlags): string {
  const which =
    registry === undefined ? '' : ` --registry ${/^[\w./-]+$/.test(registry) ? registry : '<name>'}`;
  return (
    'A trial goes on without this terminal, and commits if it passes.\n' +
    `Watch it:  rootswap canary status --watch${which}\n` +
    `End it:    rootswap canary abort${which}`
  );
}
