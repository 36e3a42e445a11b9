import { isStep, lineOf } from '../entries.js';
import { useSession } from '../session.js';
import { saveRecording } from '../source.js';
import { instantOf } from '../words.js';
import { Icon, IconButton } from './basics.js';

const maxActors = 200;

/** Narrows the event log and the steps to a kind of actor, or to one. */
function ActorFilter() {
  const session = useSession();
  const { feed, route } = session;
  const kinds = {
    '': 'All actors',
    leadership: 'Leadership',
    scheduler: 'Scheduler',
    registry: 'Registry',
    candidate: 'Candidates',
    target: 'Targets',
    order: 'Orders',
  };
  const named = [...feed.actors.keys()].filter((slot) => !(slot in kinds)).slice(0, maxActors);
  const chosen = [route.actor, route.target && `target ${route.target}`];
  const slots = new Set([...named, ...chosen].filter((slot) => slot && !(slot in kinds)).sort());
  return (
    <select
      aria-label="Filter by actor"
      value={route.actor ?? ''}
      onChange={({ currentTarget }) => session.go({ ...route, actor: currentTarget.value })}
    >
      {[...Object.entries(kinds), ...[...slots].map((slot) => [slot, slot])].map(([value, label]) => (
        <option key={value} value={value}>
          {label}
        </option>
      ))}
    </select>
  );
}

export function Timeline() {
  const session = useSession();
  const { log, index, paused, recording, source } = session;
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
      <button onClick={() => session.report(saveRecording(source, log.freeze()))}>
        <Icon name="save" /> <span class="wordy">Save recording</span>
      </button>
    </footer>
  );
}
