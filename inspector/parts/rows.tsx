import type { ComponentChildren } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { useSize } from './hooks.js';

interface RowsProps<Item> {
  items: readonly Item[];
  rowHeight: number;
  /** The place of a row to bring into view whenever it changes. */
  reveal?: number;
  /** Stop revealing once the reader has scrolled away from the row, until they scroll back. */
  yields?: boolean;
  row(item: Item): ComponentChildren;
}

const spareRows = 6;

/** A list of any length, of which only the rows in sight exist. */
export function Rows<Item>({ items, rowHeight, reveal = -1, yields, row }: RowsProps<Item>) {
  const ref = useRef<HTMLDivElement>(null);
  const { height } = useSize(ref);
  const [top, setTop] = useState(0);
  const away = useRef(false);
  useLayoutEffect(() => {
    if (reveal < 0 || height === 0 || (yields && away.current)) return;
    const element = ref.current!;
    const least = (reveal + 3) * rowHeight - height;
    element.scrollTop = Math.min(Math.max(element.scrollTop, least), (reveal - 2) * rowHeight);
    setTop(element.scrollTop);
    away.current = false;
  }, [reveal, height]);
  const scrolled = ({ scrollTop }: HTMLElement): void => {
    if (scrollTop !== top) away.current = scrollTop + height < reveal * rowHeight;
    setTop(scrollTop);
  };
  const shown = Math.ceil(height / rowHeight) + 2 * spareRows;
  const first = Math.max(0, Math.min(Math.floor(top / rowHeight) - spareRows, items.length - shown));
  const style = {
    height: `${items.length * rowHeight}px`,
    paddingTop: `${first * rowHeight}px`,
    gridAutoRows: `${rowHeight}px`,
  };
  return (
    <div class="scroll" ref={ref} onScroll={({ currentTarget }) => scrolled(currentTarget)}>
      <div class="rows" style={style}>
        {items.slice(first, first + shown).map(row)}
      </div>
    </div>
  );
}
