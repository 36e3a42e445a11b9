import { useRef, useState } from 'preact/hooks';
import type { CanarySample, CanarySide } from '../../src/model/canary.js';
import { Panel } from '../parts/basics.js';
import { useSize } from '../parts/hooks.js';
import { count, duration, percent } from '../words.js';

interface PlotProps {
  title: string;
  timeline: readonly CanarySample[];
  /** Null leaves a gap in the line. */
  valueOf(side: CanarySide): number | null;
  format(value: number): string;
  /** The axis reaches at least this high, so that a trifle does not look like a peak. */
  least: number;
  limit?: { name: string; value: number } | undefined;
}

const sides = ['active', 'candidate'] as const;
const margin = { left: 54, right: 16, top: 22, bottom: 22 };
const letterWidth = 6.6;

/** The least of 1, 2, 4, 6, 10, 20… that holds the value. The half of each is round too. */
function roundUp(value: number): number {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 4, 6, 10].find((factor) => factor * power >= value * (1 - 1e-9))!;
}

function timeTicks(spanMs: number, most: number): [ms: number, label: string][] {
  const seconds = [0.01, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600];
  const every =
    seconds.find((each) => each * 1000 * most >= spanMs) ?? 3600 * Math.ceil(spanMs / most / 3.6e6);
  const [size, unit] = every >= 3600 ? [3600, 'h'] : every >= 60 ? [60, 'min'] : [1, 's'];
  return Array.from({ length: Math.floor(spanMs / every / 1000) + 1 }, (_, index) => [
    index * every * 1000,
    `${Number(((index * every) / size).toFixed(2))} ${unit}`,
  ]);
}

/** One figure of both sides over a trial's time. Each value is level across the stretch that it sums up. */
export function Plot({ title, timeline, valueOf, format, least, limit: given }: PlotProps) {
  const ref = useRef<HTMLDivElement>(null);
  const { width, height } = useSize(ref);
  const [pointedMs, setPointedMs] = useState<number>();
  const values = timeline.flatMap((sample) => sides.map((side) => valueOf(sample[side]) ?? 0));
  const highest = Math.max(least, ...values);
  // A limit far above both sides would flatten them.
  const limit = given && given.value <= highest * 5 ? given : undefined;
  const top = roundUp(Math.max(highest, limit?.value ?? 0));
  const spanMs = Math.max(timeline.at(-1)?.atMs ?? 0, 1);
  const [right, bottom] = [width - margin.right, height - margin.bottom];
  const xOf = (ms: number): number => margin.left + (ms / spanMs) * (right - margin.left);
  const yOf = (value: number): number => bottom - (value / top) * (bottom - margin.top);
  const startOf = (index: number): number => xOf(timeline[index - 1]?.atMs ?? 0);

  const lineOf = (side: (typeof sides)[number]): string =>
    timeline
      .map((sample, index) => {
        const value = valueOf(sample[side]);
        if (value === null) return '';
        const joined = index > 0 && valueOf(timeline[index - 1]![side]) !== null;
        return `${joined ? 'L' : 'M'}${startOf(index)} ${yOf(value)}H${xOf(sample.atMs)}`;
      })
      .join('');

  const shares = timeline.flatMap(({ share }, index) =>
    share === timeline[index - 1]?.share ? [] : [{ x: startOf(index), label: `at ${share}%` }],
  );
  const pointed = pointedMs === undefined ? -1 : timeline.findIndex(({ atMs }) => atMs >= pointedMs);
  const sample = timeline[pointed];
  const point = ({ clientX }: PointerEvent): void => {
    const x = clientX - ref.current!.getBoundingClientRect().left;
    setPointedMs(((x - margin.left) / (right - margin.left)) * spanMs);
  };
  const legend = (
    <>
      <span class="grow" />
      {sides.map((side) => (
        <span class={`legend of-${side}`}>{side}</span>
      ))}
    </>
  );
  return (
    <Panel title={title} class="plot" tools={legend}>
      <div
        class="area"
        ref={ref}
        onPointerMove={point}
        onPointerDown={point}
        onPointerLeave={({ pointerType }) => pointerType === 'mouse' && setPointedMs(undefined)}
      >
        {timeline.length === 0 ? (
          <p class="empty">Nothing is reported yet.</p>
        ) : (
          <svg width={width} height={height} role="img" aria-label={`${title} of both sides over time`}>
            {sample && (
              <path
                class="pointed"
                d={`M${startOf(pointed)} ${margin.top}H${xOf(sample.atMs)}V${bottom}H${startOf(pointed)}`}
              />
            )}
            {[0, top / 2, top].map((value) => (
              <g class="tick">
                <path d={`M${margin.left} ${yOf(value)}H${right}`} />
                <text x={margin.left - 6} y={yOf(value) + 4} text-anchor="end">
                  {format(value)}
                </text>
              </g>
            ))}
            {timeTicks(spanMs, Math.max(2, (right - margin.left) / 64)).map(([ms, label]) => (
              <text x={xOf(ms)} y={bottom + 16} text-anchor={xOf(ms) > right - 10 ? 'end' : 'middle'}>
                {label}
              </text>
            ))}
            {shares.map(({ x, label }, index) => (
              <g class="tick share">
                <path d={`M${x} 6V${bottom}`} />
                {(shares[index + 1]?.x ?? width) - x > label.length * letterWidth + 6 && (
                  <text x={x + 4} y={15}>
                    {label}
                  </text>
                )}
              </g>
            ))}
            {limit && (
              <g class="limit">
                <path d={`M${margin.left} ${yOf(limit.value)}H${right}`} />
                <text x={margin.left + 4} y={yOf(limit.value) + (limit.value > top / 2 ? 13 : -5)}>
                  {limit.name}
                </text>
              </g>
            )}
            {sides.map((side) => (
              <path class={`series of-${side}`} d={lineOf(side)} />
            ))}
          </svg>
        )}
        {sample && (
          <div class={`reading ${sample.atMs > spanMs / 2 ? '' : 'right'}`}>
            <span class="dim">
              Until {duration(sample.atMs)}, at a share of {percent(sample.share / 100)}
            </span>
            {sides.map((side) => {
              const value = valueOf(sample[side]);
              return (
                <span class={`legend of-${side}`}>
                  {value === null ? '–' : format(value)} in {count(sample[side].calls, 'call')}
                </span>
              );
            })}
          </div>
        )}
      </div>
    </Panel>
  );
}
