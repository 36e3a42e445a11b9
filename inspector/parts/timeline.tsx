import { useMemo } from 'preact/hooks';
import { lineOf } from '../entries.js';
import { isStep, slotsIn } from '../filter.js';
import { saveRecording } from '../save.js';
import { useSession } from '../session.js';
import { instantOf } from '../words.js';
import { Icon, IconButton } from './basics.js';

const { compare } = new Intl.Collator('en', { numeric: true });

/** Narrows the event log and the steps to a kind of actor, or to one. */
function ActorFilter() {
  const session = useSession();
  const { log, route } = session;
  const kinds = {
    '': 'All actors',
    leadership: 'Leadership',
    scheduler: 'Scheduler',
    registry: 'Registry',
    candidate: 'Candidates',
    target: 'Targets',
    order: 'Orders',
  };
  const chosen = route.actor && !(route.actor in kinds) ? [route.actor] : [];
  const slots = [...new Set([...slotsIn(log), ...chosen])];
  // A large fleet's options are made again only when it changes.
  const options = useMemo(
    () =>
      [...Object.entries(kinds), ...slots.toSorted(compare).map((slot) => [slot, slot])].map(
        ([value, label]) => (
          <option key={value} value={value}>
            {label}
          </option>
        ),
      ),
    [slots.join('\n')],
  );
  return (
    <select
      aria-label="Filter by actor"
      value={route.actor ?? ''}
      onChange={({ currentTarget }) => session.go({ ...route, actor: currentTarget.value })}
    >
      {options}
    </select>
  );
}

export function Timeline() {
  const session = useSession();
  const { log, index, paused, recording } = session;
  const entry = paused ? log.entries[index] : log.entries.findLast((each) => isStep(each, undefined));
  const line = entry && lineOf(entry);
  const text = line ? `${line.actor && `${line.actor}: `}${line.event} ${line.result}` : '';
  return (
    <footer class={`timeline ${paused ? 'paused' : ''}`} aria-label="Time travel">
      <button
        class={`toggle ${paused ? 'primary' : ''}`}
        title="Key P"
        onClick={() => (paused ? session.resume() : session.seek(recording ? 0 : Infinity))}
      >
        <Icon name={paused ? 'play' : recording ? 'undo' : 'pause'} />
        {recording ? (paused ? 'To end' : 'To start') : paused ? 'Go live' : 'Pause'}
      </button>
      <IconButton icon="back" label="Step back (,)" onClick={() => session.step(-1)} />
      <IconButton icon="forward" label="Step forward (.)" onClick={() => session.step(1)} />
      <input
        type="range"
        aria-label="Position in the event log"
        aria-valuetext={text}
        min={0}
        max={Math.max(0, log.entries.length - 1)}
        value={index}
        onInput={({ currentTarget }) => session.seek(currentTarget.valueAsNumber)}
      />
      <span class="position dim">
        {(index + 1).toLocaleString('en')} / {log.entries.length.toLocaleString('en')}
      </span>
      <p class="now clip" title={text}>
        <time class="dim">{entry && instantOf(entry.at)}</time> {text}
      </p>
      <ActorFilter />
      <button onClick={() => session.notices.follow(() => saveRecording(session), 'Save recording')}>
        <Icon name="save" /> <span class="wordy">Save recording</span>
      </button>
    </footer>
  );
}
