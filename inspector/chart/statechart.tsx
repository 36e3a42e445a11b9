import { useRef } from 'preact/hooks';
import {
  candidateMachine,
  leadershipMachine,
  orderMachine,
  registryMachine,
  schedulerMachine,
  targetMachine,
} from '../../machines/index.js';
import { definitionOf } from '../../src/feed/definition.js';
import { leavesOf } from '../../src/feed/trace.js';
import type { ActorState } from '../../src/feed/state.js';
import type { ActorKind, Definition, Entry } from '../../src/feed/types.js';
import { Empty } from '../parts/basics.js';
import { Canvas } from '../parts/canvas.js';
import { useLoaded } from '../parts/hooks.js';
import { useSession } from '../session.js';
import { layout } from './elk.js';
import { fold, type Folded } from './fold.js';
import {
  type Arrow,
  arrowId,
  type Box,
  type Chart,
  type Direction,
  eventName,
  layChart,
  lettering,
} from './layout.js';

/** The feed brings a definition with the first actor of its kind. Until then the page's own is shown. */
const ownDefinitions: Partial<Record<ActorKind, string>> = Object.fromEntries(
  [leadershipMachine, schedulerMachine, registryMachine, candidateMachine, targetMachine, orderMachine].map(
    (machine) => [machine.id, JSON.stringify(definitionOf(machine))],
  ),
);

type FoldedChart = Chart & Pick<Folded, 'standIns'>;

const charts = new Map<string, Promise<FoldedChart>>();

function chartOf(text: string, direction: Direction, folded: readonly string[]): Promise<FoldedChart> {
  const key = `${direction} ${folded.join()} ${text}`;
  const lay = async (): Promise<FoldedChart> => {
    const { definition, standIns } = fold(JSON.parse(text) as Definition, folded);
    return { ...(await layChart(layout, definition, direction)), standIns };
  };
  if (!charts.has(key)) charts.set(key, lay());
  return charts.get(key)!;
}

/** A push is over in milliseconds, so the transitions that led up to the last one stay marked. */
const trailMs = 60_000;

interface Taken {
  at: number;
  event: string;
}

/** The arrows of the trail, by id. */
function trailOf(
  { moved, sessionId }: ActorState,
  entries: readonly Entry[],
  index: number,
): Map<string, Taken> {
  const trail = new Map<string, Taken>();
  if (!moved) return trail;
  const add = ({ at, event, transitions }: typeof moved): void => {
    for (const ends of transitions) trail.set(arrowId(...ends), { at, event: eventName(event.type) });
  };
  add(moved);
  for (; index >= 0 && entries[index]!.at >= moved.at - trailMs; index--) {
    const entry = entries[index]!;
    if (entry.type !== '@xstate.snapshot' || entry.sessionId !== sessionId) continue;
    if (entry.transitions === moved.transitions) continue;
    // An arrow met twice belongs to an earlier round.
    if (entry.transitions.some((ends) => trail.has(arrowId(...ends)))) break;
    add(entry);
  }
  return trail;
}

/** The same trail, on the arrows of a folded chart. */
function foldTrail(trail: Map<string, Taken>, standIns: Folded['standIns']): Map<string, Taken> {
  const shownAs = (id: string): string => standIns.get(id) ?? id;
  return new Map([...trail].map(([id, taken]) => [id.replace(/[^>]+/g, shownAs), taken]));
}

const isTrouble = ({ path }: Box): boolean =>
  /\b(broken|discarded|unknown|doubting|lost|dismissed|failed|yielding|retrying)\b/.test(path);

function State({ box, active, folded }: { box: Box; active: boolean; folded: boolean }) {
  const { x, y, width, height, kind, name, initial, indent } = box;
  const holds = kind === 'compound' || kind === 'region';
  const baseline = holds ? 17 : height / 2 + 4.5;
  return (
    <g
      class={`state ${kind} ${active ? 'active' : ''} ${isTrouble(box) ? 'trouble' : ''}`}
      transform={`translate(${x} ${y})`}
      data-state={box.path}
      aria-current={active}
    >
      <title>{box.description}</title>
      <rect width={width} height={height} rx={kind === 'any' ? 11 : 7} />
      {kind === 'final' && <rect class="inner" x={3} y={3} width={width - 6} height={height - 6} rx={4} />}
      {folded && <path class="stack" d={`M6 ${height + 3}H${width - 6}`} />}
      {initial && <circle cx={indent + 12} cy={baseline - 4.5} r={2.5} />}
      <text x={indent + (initial ? 20 : 10)} y={baseline}>
        {name}
      </text>
    </g>
  );
}

function Label({ arrow: { label, lines, details }, taken }: { arrow: Arrow; taken: Taken | undefined }) {
  // An arrow that does not name the event was taken in its wake.
  const fired = (line: string): boolean =>
    !!taken &&
    (lines.includes(taken.event)
      ? line === taken.event
      : lines.length === 1 || /^(\[|always$|done$)/.test(line));
  return (
    <g class="label" transform={`translate(${label.x} ${label.y})`}>
      <title>{details.join('\n')}</title>
      <rect width={label.width} height={label.height} rx={4} />
      {lines.map((line, row) => (
        <text class={fired(line) ? 'lit' : ''} x={label.width / 2} y={(row + 1) * lettering.line - 2}>
          {line}
        </text>
      ))}
    </g>
  );
}

/** Stands in for an actor that does not run, when its state is known all the same. */
export const restingActor = (kind: ActorKind, name: string, value: string): ActorState => ({
  kind,
  name,
  sessionId: '',
  snapshot: { status: 'stopped', value, context: {} },
});

interface StatechartProps {
  kind: ActorKind;
  actor: ActorState | undefined;
  direction: Direction;
  /** Compound states at the top that are drawn as one box, unless the actor is in them. */
  folds?: readonly string[];
}

export function Statechart({ kind, actor, direction, folds = [] }: StatechartProps) {
  const { feed, log, index, paused } = useSession();
  const definition = feed.definitions[kind] ?? ownDefinitions[kind] ?? '';
  const leaves = actor ? leavesOf(actor.snapshot.value) : [];
  const folded = folds.filter((name) => !leaves.some((leaf) => leaf.startsWith(`${name}.`)));
  const { value, error } = useLoaded(`${direction} ${folded.join()} ${definition}`, () =>
    chartOf(definition, direction, folded),
  );
  // The last drawing stays while a state unfolds, so that a push does not make the chart blink.
  const last = useRef<{ kind: ActorKind; chart: FoldedChart }>(undefined);
  if (value) last.current = { kind, chart: value };
  const chart = !error && last.current?.kind === kind && last.current.chart;
  if (!chart) return <Empty title={error ? 'The statechart cannot be drawn' : 'Laying out…'}>{error}</Empty>;

  const isActive = ({ path }: Box): boolean => leaves.some((leaf) => `${leaf}.`.startsWith(`${path}.`));
  // One step at a time is clearer when stepping.
  const taken = actor ? trailOf(actor, log.entries, paused ? -1 : index) : new Map<string, Taken>();
  const trail = foldTrail(taken, chart.standIns);
  const foldedIds = new Set(chart.standIns.values());
  const focus = chart.boxes.find(({ path }) => path === leaves[0]);
  return (
    <Canvas label={`Statechart of the ${kind}`} width={chart.width} height={chart.height} focus={focus}>
      {chart.boxes.map((box) => (
        <State key={box.id} box={box} active={isActive(box)} folded={foldedIds.has(box.id)} />
      ))}
      {chart.arrows.map(({ id, path }) => !trail.has(id) && <path key={id} class="arrow" d={path} />)}
      {/* A new key starts the animation again. */}
      {chart.arrows.map(
        ({ id, path }) =>
          trail.has(id) && <path key={id + trail.get(id)!.at} class="arrow lit" d={path} data-fired={id} />,
      )}
      {chart.arrows.map((arrow) => (
        <Label key={arrow.id} arrow={arrow} taken={trail.get(arrow.id)} />
      ))}
    </Canvas>
  );
}
