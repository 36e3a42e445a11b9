import { useLayoutEffect, useRef } from 'preact/hooks';
import type { Failure } from '../../src/model/errors.js';
import { Facts } from './basics.js';
import { useSize } from './hooks.js';

const thrown = /^\w*Error\b/;

/** Lines of source or of output. The one that `fault` matches is marked, and kept in sight. */
export function Frame({ frame, fault: pattern = /^>/ }: { frame: string; fault?: RegExp }) {
  const ref = useRef<HTMLPreElement>(null);
  const { width, height } = useSize(ref);
  useLayoutEffect(() => {
    const fault = ref.current!.querySelector<HTMLElement>('.fault');
    if (!fault) return;
    const next = fault.nextElementSibling?.querySelector('span');
    const caret = next?.textContent.endsWith('^') ? next.offsetWidth : 0;
    const left = caret > width - 60 ? caret - width / 2 : 0;
    ref.current!.scrollTo(left, fault.offsetTop - Math.max(0, height - fault.offsetHeight) / 2);
  }, [frame, width, height]);
  return (
    <pre ref={ref} class={pattern === thrown ? 'output' : ''} tabIndex={0}>
      {frame.split('\n').map((line) => (
        <div class={pattern.test(line) ? 'fault' : ''}>
          <span>{line}</span>
        </div>
      ))}
    </pre>
  );
}

export function FailureDetail({ failure }: { failure: Failure }) {
  const { message, target, location, module, frame, code, phase } = failure;
  const source = location ? `${location.file}:${location.line}:${location.column}` : module;
  // An app that crashed has no frame, and its output follows the message's first line.
  const [lead, ...rest] = message.split(/\r?\n/).filter((line) => line.trim());
  const output = !frame && rest.some((line) => thrown.test(line)) && rest.join('\n');
  return (
    <div class="failure">
      <p class="message">{output ? lead : message}</p>
      <Facts facts={{ Target: target, Source: source, Phase: phase, Code: code }} />
      {frame && <Frame frame={frame} />}
      {output && <Frame frame={output} fault={thrown} />}
    </div>
  );
}
