import { useLayoutEffect, useRef } from 'preact/hooks';
import type { Failure } from '../../src/model/errors.js';
import { Facts } from './basics.js';
import { useSize } from './hooks.js';

/** Lines of source, of which the one at fault starts with `>`. That one is kept in sight. */
export function Frame({ frame }: { frame: string }) {
  const ref = useRef<HTMLPreElement>(null);
  const { height } = useSize(ref);
  useLayoutEffect(() => {
    const fault = ref.current!.querySelector<HTMLElement>('.fault');
    if (fault) ref.current!.scrollTop = fault.offsetTop - (height - fault.offsetHeight) / 2;
  }, [frame, height]);
  return (
    <pre ref={ref} tabIndex={0}>
      {frame.split('\n').map((line) => (
        <div class={line.startsWith('>') ? 'fault' : ''}>{line}</div>
      ))}
    </pre>
  );
}

export function FailureDetail({ failure }: { failure: Failure }) {
  const { message, target, location, module, frame, code, phase } = failure;
  const source = location ? `${location.file}:${location.line}:${location.column}` : module;
  return (
    <div class="failure">
      <p class="message">{message}</p>
      <Facts facts={{ Target: target, Source: source, Phase: phase, Code: code }} />
      {frame && <Frame frame={frame} />}
    </div>
  );
}
