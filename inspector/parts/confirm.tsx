import type { ComponentChildren } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import { useSession } from '../session.js';

interface ConfirmProps {
  title: string;
  verb: string;
  /** Resolves to what the user is told. */
  act(): Promise<string>;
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
    session.tell(`${verb}: under way…`);
    void session.report(act());
  };
  return (
    <dialog ref={ref} aria-label={title} onClose={onClose}>
      <h2>{title}</h2>
      {children}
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
