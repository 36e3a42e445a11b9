import type { ComponentChildren } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import type { Work } from '../notices.js';
import { useSession } from '../session.js';

interface ConfirmProps {
  title: string;
  verb: string;
  act: Work;
  onClose(): void;
  /** What was entered cannot be acted on. */
  disabled?: boolean;
  children: ComponentChildren;
}

/** Asks before something is done to the running system. */
export function Confirm({ title, verb, act, onClose, disabled, children }: ConfirmProps) {
  const session = useSession();
  const ref = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => ref.current!.showModal(), []);
  const agree = (): void => {
    ref.current!.close();
    void session.notices.follow(act, title.replace(/\?$/, ''));
  };
  return (
    <dialog ref={ref} aria-label={title} onClose={onClose}>
      <h2>{title}</h2>
      {children}
      {session.stale && <p class="bad">The orchestrator cannot be reached, so this has to wait.</p>}
      <footer>
        <button autofocus onClick={() => ref.current!.close()}>
          Cancel
        </button>
        <button class="primary" disabled={disabled || !session.operates} onClick={agree}>
          {verb}
        </button>
      </footer>
    </dialog>
  );
}
