import { useLayoutEffect, useRef } from 'preact/hooks';
import type { Message, Trace } from '../../src/feed/trace.js';
import { duration, shorten } from '../words.js';
import { useSize } from './hooks.js';

const gutter = 96;
/** The height of the lanes' names, which stay in sight above the messages. */
const heads = 36;
const top = 10;
const bad = ['refused', 'lost', 'no answer', 'discard'];

/** A push's messages from top to bottom, with a line where the store took the commit. */
export function Sequence({ trace: { lanes, messages, at } }: { trace: Trace }) {
  const ref = useRef<HTMLDivElement>(null);
  const place = useSize(ref);
  const others = messages.some(({ party }) => party === 'others') ? ['other targets'] : [];
  const names = ['store', 'orchestrator', ...lanes, ...others];
  const least = gutter + names.length * 110;
  // A time that lost its first digits would read as another, so the times scroll out of sight as a whole.
  const width =
    least > place.width ? Math.max(least, place.width + gutter) : Math.max(least, place.width - 20);
  const laneWidth = Math.min(230, (width - gutter) / names.length);
  const xOf = (lane: number): number => gutter + (lane + 0.5) * laneWidth;
  const laneOf = ({ party }: Message): number =>
    party === 'store' ? 0 : party === 'others' ? names.length - 1 : party + 2;

  const commit = messages.findIndex(({ label }) => label === 'committed');
  const rows = messages.length + (commit < 0 ? 0 : 1);
  const rowHeight = Math.max(19, Math.min(36, (place.height - heads - top - 16) / rows));
  const yOf = (row: number): number => top + (row + 0.5) * rowHeight;
  const height = yOf(rows - 0.5) + 8;

  // What went wrong first, or else the commit, is kept in sight.
  const fault = messages.findIndex(({ label }) => bad.includes(label));
  const focus = fault >= 0 ? fault : commit;
  useLayoutEffect(() => {
    const message = messages[focus];
    if (!message) return;
    const right = xOf(laneOf(message)) + laneWidth / 2;
    const bottom = yOf(commit >= 0 && focus >= commit ? focus + 1 : focus) + rowHeight;
    ref.current!.scrollTo(
      right > place.width ? Math.max(right - place.width, gutter) : 0,
      heads + bottom - place.height,
    );
  }, [focus, place.width, place.height]);

  const arrow = (message: Message, index: number) => {
    const { label, direction, count } = message;
    const y = yOf(commit >= 0 && index > commit ? index + 1 : index);
    const ends = [xOf(1), xOf(laneOf(message))];
    const [from, to] = direction === 'out' ? ends : ends.toReversed();
    const side = message.party === 'store' ? 1 : -1;
    return (
      <g class={`message ${direction} ${bad.includes(label) ? 'bad' : ''}`}>
        <text class="time" x={gutter - 8} y={y + 4}>
          +{duration(message.at - at)}
        </text>
        <path d={`M${from} ${y}H${to}`} />
        <text x={ends[1]! + (side * laneWidth) / 2} y={y - 5}>
          {count > 1 ? `${label} ×${count}` : label}
        </text>
      </g>
    );
  };
  return (
    <div class="scroll" ref={ref} tabIndex={0}>
      <svg class="sequence lanes" width={width} height={heads}>
        {names.map((name, lane) => (
          <g class={`lane ${lane < 2 ? 'own' : ''}`} transform={`translate(${xOf(lane)} 6)`}>
            <title>{name}</title>
            <rect x={6 - laneWidth / 2} width={laneWidth - 12} height={28} rx={7} />
            <text y={18}>{shorten(name, Math.floor((laneWidth - 20) / 7.2))}</text>
          </g>
        ))}
      </svg>
      <svg class="sequence" width={width} height={height}>
        <g class="lane">
          {names.map((_, lane) => (
            <path d={`M${xOf(lane)} 0V${height}`} />
          ))}
        </g>
        {messages.map(arrow)}
        {commit >= 0 && (
          <g class="commit" transform={`translate(0 ${yOf(commit + 1) - 3})`}>
            <path d={`M16 0H${width}`} />
            <rect x={xOf(0) - 56} y={-10} width={112} height={20} rx={10} />
            <text x={xOf(0)} y={4}>
              commit point
            </text>
          </g>
        )}
      </svg>
    </div>
  );
}
