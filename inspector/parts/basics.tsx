import type { ComponentChildren } from 'preact';

const ring = 'M8 1.75a6.25 6.25 0 1 0 0 12.5 6.25 6.25 0 0 0 0-12.5';

/** Each tone has a shape of its own, so that no state is told by colour alone. */
const paths = {
  good: `${ring}M5.3 8.2l1.9 1.9 3.5-3.9`,
  bad: 'M5.4 1.75h5.2l3.65 3.65v5.2l-3.65 3.65H5.4L1.75 10.6V5.4zM6 6l4 4M10 6l-4 4',
  warn: 'M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.01',
  busy: `${ring}M8 4.75V8l2.25 1.5`,
  idle: `${ring}M5.5 8h5`,
  theme: `${ring}v12.5M8 5.5l3-2.8M8 9l5.2-4.4M8 12.5l6.2-5`,
  close: 'M4 4l8 8M12 4l-8 8',
  leave: 'M6 2.5H3v11h3M10.5 5l3 3-3 3M13.5 8H6.5',
  pause: 'M5.5 3.5v9M10.5 3.5v9',
  play: 'M5 3l8 5-8 5z',
  back: 'M4 3.5v9M12 3.5L6.5 8l5.5 4.5z',
  forward: 'M12 3.5v9M4 3.5L9.5 8 4 12.5z',
  save: 'M8 2.5v8M4.75 7.5L8 10.75l3.25-3.25M3 13.5h10',
  undo: 'M5.5 3L2.5 6l3 3M2.5 6h7a3.5 3.5 0 0 1 0 7H6',
  plus: 'M8 3.5v9M3.5 8h9',
  minus: 'M3.5 8h9',
  wide: 'M9.5 2.5h4v4M6.5 13.5h-4v-4M13.5 2.5l-4 4M2.5 13.5l4-4',
  narrow: 'M13.5 6.5h-4v-4M2.5 9.5h4v4M13.5 2.5l-4 4M2.5 13.5l4-4',
};

export type Tone = 'good' | 'bad' | 'warn' | 'busy' | 'idle';
type Parent = { children?: ComponentChildren };

export const Icon = ({ name }: { name: keyof typeof paths }) => (
  <svg class="icon" viewBox="0 0 16 16" aria-hidden="true">
    <path d={paths[name]} />
  </svg>
);

interface IconButtonProps {
  icon: keyof typeof paths;
  label: string;
  onClick(): void;
}

export const IconButton = ({ icon, label, onClick }: IconButtonProps) => (
  <button type="button" class="quiet" aria-label={label} title={label} onClick={onClick}>
    <Icon name={icon} />
  </button>
);

/** A state: its shape, its colour and its word. */
export const Mark = ({ tone, children }: Parent & { tone: Tone }) => (
  <span class={`mark ${tone}`}>
    <Icon name={tone} />
    {children}
  </span>
);

/** Loses its start where it does not fit, since targets and paths differ at their ends. */
export const Name = ({ name }: { name: string }) => (
  <span class="clip name" title={name}>
    <bdi dir="ltr">{name}</bdi>
  </span>
);

export const Empty = ({ title, children }: Parent & { title: string }) => (
  <div class="empty">
    <strong>{title}</strong>
    {children && <p>{children}</p>}
  </div>
);

/** What a link names is not there. Showing something else in its place would mislead. */
export const Missing = ({ what, children }: Parent & { what: string }) => (
  <section class="panel missing" aria-label="Not found">
    <Empty title={`There is no ${what} here`}>{children}</Empty>
  </section>
);

interface PanelProps extends Parent {
  title: string;
  /** Stands beside the title. */
  tools?: ComponentChildren;
  class?: string;
}

export const Panel = ({ title, tools, children, class: name = '' }: PanelProps) => (
  <section class={`panel ${name}`} aria-label={title}>
    <header>
      <h2>{title}</h2>
      {tools}
    </header>
    {children}
  </section>
);

/** A list of named facts. Those without a value are left out. */
export const Facts = ({ facts }: { facts: Record<string, ComponentChildren> }) => (
  <dl class="facts">
    {Object.entries(facts).map(
      ([name, value]) =>
        (value || value === 0) && (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ),
    )}
  </dl>
);

interface SearchProps {
  label: string;
  value: string;
  onInput(value: string): void;
}

export const Search = ({ label, value, onInput }: SearchProps) => (
  <input
    type="search"
    aria-label={label}
    placeholder={label}
    value={value}
    onInput={({ currentTarget }) => onInput(currentTarget.value)}
  />
);
