import type { RefObject } from 'preact';
import { useEffect, useLayoutEffect, useState } from 'preact/hooks';
import { messageOf } from '../../src/model/errors.js';

/** The size of an element, scroll bars included, so that their coming does not change it. */
export function useSize(ref: RefObject<HTMLElement | null>): { width: number; height: number } {
  const [size, setSize] = useState({ width: 0, height: 0 });
  useLayoutEffect(() => {
    const element = ref.current!;
    const measure = (): void => setSize({ width: element.offsetWidth, height: element.offsetHeight });
    const observer = new ResizeObserver(measure);
    observer.observe(element, { box: 'border-box' });
    measure();
    return () => observer.disconnect();
  }, []);
  return size;
}

/** Whether narrow.css lays the page out for a phone. */
export function useNarrow(): boolean {
  return useSize({ current: document.documentElement }).width <= 760;
}

/** What `load` gives for this key. It is empty until then, and never holds the answer for another key. */
export function useLoaded<Value>(key: string, load: () => Promise<Value>): { value?: Value; error?: string } {
  const [loaded, setLoaded] = useState<{ key?: string; value?: Value; error?: string }>({});
  useEffect(() => {
    let wanted = true;
    load().then(
      (value) => wanted && setLoaded({ key, value }),
      (error: unknown) => wanted && setLoaded({ key, error: messageOf(error) }),
    );
    return () => void (wanted = false);
  }, [key]);
  return loaded.key === key ? loaded : {};
}
