import type { ComponentChildren } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { Rectangle } from '../chart/drawing.js';
import { IconButton } from './basics.js';
import { useSize } from './hooks.js';

interface CanvasProps {
  label: string;
  width: number;
  height: number;
  /** Kept in sight when the drawing is larger than its place. */
  focus?: Rectangle | undefined;
  children: ComponentChildren;
}

/** Below this the lettering is too small to read, so the drawing scrolls instead. */
const leastFit = 0.78;
const margin = 12;

/** A drawing that fits its place, and can be zoomed and scrolled. */
export function Canvas({ label, width, height, focus, children }: CanvasProps) {
  const ref = useRef<HTMLDivElement>(null);
  const place = useSize(ref);
  const [zoom, setZoom] = useState(0);
  const fit = Math.min((place.width - margin) / width, (place.height - margin) / height, 1.15);
  const scale = Math.max(fit, leastFit) * 1.25 ** zoom;
  useLayoutEffect(() => {
    if (!focus) return;
    const centre = (at: number, extent: number, room: number) => (at + extent / 2) * scale - room / 2;
    ref.current!.scrollTo(
      centre(focus.x, focus.width, place.width),
      centre(focus.y, focus.height, place.height),
    );
  }, [focus, scale, place.width, place.height]);
  return (
    <div class="canvas">
      <div class="scroll" ref={ref} tabIndex={0} role="group" aria-label={label}>
        <svg viewBox={`0 0 ${width} ${height}`} width={width * scale} height={height * scale}>
          {children}
        </svg>
      </div>
      <div class="zoom">
        <IconButton icon="minus" label="Zoom out" onClick={() => setZoom(Math.max(zoom - 1, -5))} />
        <IconButton icon="plus" label="Zoom in" onClick={() => setZoom(Math.min(zoom + 1, 4))} />
      </div>
    </div>
  );
}

/** The heads that the style sheet puts on arrows. */
export const ArrowHeads = () => (
  <svg class="heads" aria-hidden="true">
    {['plain', 'lit', 'bad'].map((tone) => (
      <marker id={`head-${tone}`} markerUnits="userSpaceOnUse" orient="auto" overflow="visible">
        <path d="M0.5 0l-6.5 3.5v-7z" class={tone} />
      </marker>
    ))}
  </svg>
);
