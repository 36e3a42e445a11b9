import { useState } from 'preact/hooks';
import { canaryHeader } from '../../src/model/canary.js';
import { Confirm } from '../parts/confirm.js';
import { useLoaded } from '../parts/hooks.js';
import { useSession } from '../session.js';
import { count } from '../words.js';
import type { Trial } from './trials.js';

interface DialogProps {
  trial: Trial;
  onClose(): void;
}

function SetShare({ trial: { canary, generation }, onClose }: DialogProps) {
  const { live } = useSession();
  const [text, setText] = useState(String(canary.steps.find((step) => step > canary.share) ?? canary.share));
  const share = text.trim() === '' ? NaN : Number(text);
  const valid = share >= 0 && share < 100;
  const act = async (): Promise<string> => {
    await live.request('canary.set', { share });
    return `The share of generation ${generation} was set to ${share}%.`;
  };
  return (
    <Confirm
      title={`Set the share of generation ${generation}?`}
      verb="Set share"
      act={act}
      onClose={onClose}
      disabled={!valid}
    >
      <p>It takes {canary.share}% of operations now. A failure still ends the trial.</p>
      <label>
        Share in percent
        <input
          type="number"
          min={0}
          max={100}
          step="any"
          value={text}
          aria-invalid={!valid}
          onInput={({ currentTarget }) => setText(currentTarget.value)}
        />
      </label>
      {!valid && (
        <p class="bad">A share is a number from 0 to below 100. To give it everything, promote it.</p>
      )}
    </Confirm>
  );
}

function Promote({ trial: { canary, generation }, onClose }: DialogProps) {
  const { live, feed } = useSession();
  const { calls, errors } = canary.candidate;
  const act = async (): Promise<string> => {
    await live.request('canary.promote', {});
    return `Generation ${generation} was promoted.`;
  };
  return (
    <Confirm title={`Promote generation ${generation}?`} verb="Promote" act={act} onClose={onClose}>
      <p>
        It is committed now, with no verdict, and takes every operation on{' '}
        {count(feed.targets.size, 'target')}. So far it has taken {count(calls, 'call')}, and{' '}
        {errors.toLocaleString('en')} failed.
      </p>
    </Confirm>
  );
}

function Abort({ trial: { canary, generation }, onClose }: DialogProps) {
  const { live } = useSession();
  const act = async (): Promise<string> => {
    await live.request('canary.abort', {});
    return `The trial of generation ${generation} was aborted.`;
  };
  return (
    <Confirm title={`Abort the trial of generation ${generation}?`} verb="Abort" act={act} onClose={onClose}>
      <p>
        The candidate is discarded, and generation {canary.active.generation} takes every operation again.
      </p>
    </Confirm>
  );
}

/** The secret is asked for here and kept nowhere else, so that no feed or recording can hold it. */
function Override({ trial: { key, generation }, onClose }: DialogProps) {
  const { live } = useSession();
  const { value: secret, error } = useLoaded(key, () => live.request('canary.secret', {}));
  const header = `${canaryHeader}: ${secret}`;
  const copy = async (): Promise<string> => {
    // Browsers give a page no clipboard over plain HTTP, except on localhost.
    if (!isSecureContext)
      throw new Error('This address may not use the clipboard. Select the header and copy it.');
    await navigator.clipboard.writeText(header);
    return 'The header was copied.';
  };
  return (
    <Confirm
      title={`Try generation ${generation} yourself`}
      verb="Copy"
      act={copy}
      onClose={onClose}
      disabled={!secret}
    >
      <p>
        A request with this header goes to the candidate on a target that tries it, whatever the share, and is
        not judged. It works until this trial ends.
      </p>
      {secret ? (
        <code class="secret">{header}</code>
      ) : (
        <p class={error ? 'bad' : 'dim'}>{error ?? 'Loading…'}</p>
      )}
    </Confirm>
  );
}

const dialogs = { 'Try it…': Override, 'Set share…': SetShare, 'Promote…': Promote, 'Abort…': Abort };

/** Key it by the trial: a dialog must close with its trial, or it would act on the next. */
export function Controls({ trial }: { trial: Trial }) {
  const [open, setOpen] = useState<keyof typeof dialogs>();
  const Dialog = open && dialogs[open];
  return (
    <div class="controls">
      {(Object.keys(dialogs) as (keyof typeof dialogs)[]).map((name) => (
        <button onClick={() => setOpen(name)}>{name}</button>
      ))}
      {Dialog && <Dialog trial={trial} onClose={() => setOpen(undefined)} />}
    </div>
  );
}
