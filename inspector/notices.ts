import { messageOf, RootswapError } from '../src/model/errors.js';
import { Unanswered } from './link/connection.js';
import type { Tone } from './parts/basics.js';

export interface Notice {
  tone: Tone;
  text: string;
}

/** Resolves to what the user is told: a plain text is a success. `progress` says how it stands until then. */
export type Work = (progress: (text: string) => void) => Promise<Notice | string | void>;

const successShownMs = 8000;

function noticeOf(error: unknown, subject: string | undefined): Notice {
  const text = `${subject ? `${subject}: ` : ''}${messageOf(error)}`;
  const unknown =
    error instanceof Unanswered || (error instanceof RootswapError && error.code === 'outcome-unknown');
  if (!unknown) return { tone: 'bad', text };
  return { tone: 'warn', text: `${text} It may or may not have happened, so look before you repeat it.` };
}

/** What became of the user's actions. Each has a notice of its own, and only a success goes away by itself. */
export class Notices {
  /** Oldest first. */
  readonly shown = new Set<Notice>();
  readonly #changed: () => void;

  constructor(changed: () => void) {
    this.#changed = changed;
  }

  /** With a `subject`, the work is shown while it is under way, and a failure names it. */
  async follow(work: Work, subject?: string): Promise<void> {
    for (const earlier of this.shown) if (earlier.tone === 'good') this.shown.delete(earlier);
    const notice: Notice = { tone: 'busy', text: '' };
    const progress = (text: string): void => {
      notice.text = `${subject}: ${text}`;
      this.shown.add(notice);
      this.#changed();
    };
    if (subject) progress('under way…');
    const ending = await work(progress).catch((error: unknown) => noticeOf(error, subject));
    this.shown.delete(notice);
    if (ending) {
      const told: Notice = typeof ending === 'string' ? { tone: 'good', text: ending } : ending;
      this.shown.add(told);
      if (told.tone === 'good') setTimeout(() => this.dismiss(told), successShownMs);
    }
    this.#changed();
  }

  /** Without a notice, all of them. Work under way stays. */
  dismiss(notice?: Notice): void {
    for (const each of notice ? [notice] : this.shown) if (each.tone !== 'busy') this.shown.delete(each);
    this.#changed();
  }
}
