import { restingActor, Statechart } from '../chart/statechart.js';
import { Icon, Panel } from '../parts/basics.js';

/** A standby has no feed: it refuses every client, and the refusal names the leader. */
export function Standby({ leader }: { leader: string | undefined }) {
  const page = leader && /^wss?:\/\//.test(leader) && `${leader.replace(/^ws/, 'http').replace(/\/$/, '')}/`;
  return (
    <>
      <section class="panel verdict" aria-label="Summary">
        <span class="badge idle">
          <Icon name="idle" />
        </span>
        <div class="clip">
          <h2>This orchestrator stands by</h2>
          <p class="dim clip">
            {leader ? `The leader is ${leader}.` : 'Another one leads, and gave no address.'} This page goes
            live if this one takes over.
          </p>
        </div>
        {page && (
          <a href={page} rel="noreferrer">
            Open the leader's inspector
          </a>
        )}
      </section>
      <Panel title="Statecharts" class="charts">
        <Statechart kind="leadership" actor={restingActor('leadership', '', 'standby')} direction="DOWN" />
      </Panel>
    </>
  );
}
