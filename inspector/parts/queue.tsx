import { waitingPushes } from '../../src/feed/waiting.js';
import { useSession } from '../session.js';
import { Icon, Panel } from './basics.js';

/** The pushes that have not begun, each with what it waits for. */
export function Queue() {
  const { feed } = useSession();
  const waiting = waitingPushes(feed);
  if (waiting.length === 0) return null;
  const more = Number(feed.actors.get('scheduler')!.snapshot.context.queued) - waiting.length;
  return (
    <Panel title="Waiting pushes" class="queue">
      <ol>
        {waiting.map(({ key, sentence }) => (
          <li key={key} title={`Key ${key}`}>
            <Icon name="pause" /> {sentence}
          </li>
        ))}
        {more > 0 && <li class="dim">And {more} more.</li>}
      </ol>
    </Panel>
  );
}
