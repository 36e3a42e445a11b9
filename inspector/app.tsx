import type { ComponentType } from 'preact';
import { useErrorBoundary, useLayoutEffect } from 'preact/hooks';
import { messageOf } from '../src/model/errors.js';
import { runningTrial, standingOf } from './canary/trials.js';
import logo from './logo.svg';
import { Empty, Icon, IconButton, Mark, Missing, type Tone } from './parts/basics.js';
import { ArrowHeads } from './parts/canvas.js';
import { Timeline } from './parts/timeline.js';
import { useSession } from './session.js';
import { faultsOf } from './verdict.js';
import { Canary } from './views/canary.js';
import { Events } from './views/events.js';
import { Generations } from './views/generations.js';
import { Orders } from './views/orders.js';
import { Overview } from './views/overview.js';
import { Pushes } from './views/pushes.js';
import { SignIn } from './views/sign-in.js';
import { Standby } from './views/standby.js';
import { timeOf } from './words.js';

const views: [name: string, View: ComponentType][] = [
  ['overview', Overview],
  ['pushes', Pushes],
  ['generations', Generations],
  ['orders', Orders],
  ['events', Events],
  ['canary', Canary],
];

const themeKey = 'rootswap-theme';
const { dataset } = document.documentElement;
dataset.theme = localStorage.getItem(themeKey) ?? '';

function toggleTheme(): void {
  const system = matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light';
  const other = (dataset.theme || system) === 'dark' ? 'light' : 'dark';
  localStorage.setItem(themeKey, (dataset.theme = other === system ? '' : other));
}

function useKeys(): void {
  const session = useSession();
  // Keys work from the first drawing on, which an effect that waits for the paint would miss.
  useLayoutEffect(() => {
    const listen = (event: KeyboardEvent): void => {
      const typing = (event.target as Element).closest('input:not([type=range]), select, dialog');
      if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
      const view = views[Number(event.key) - 1];
      if (view) session.go({ view: view[0] });
      else if (event.key === ',' || event.key === '.') session.step(event.key === ',' ? -1 : 1);
      else if (event.key === 'p' && session.paused) session.resume();
      else if (event.key === 'p') session.seek(Infinity);
      else if (event.key === '/') document.querySelector<HTMLElement>('[type=search]')?.focus();
      else if (event.key === 'Escape') session.notices.dismiss();
      else return;
      event.preventDefault();
    };
    addEventListener('keydown', listen);
    return () => removeEventListener('keydown', listen);
  }, []);
}

function LinkState() {
  const { live, recording, paused } = useSession();
  if (recording) return <Mark tone="idle">Recording</Mark>;
  if (live.standby) return <Mark tone="idle">Standby</Mark>;
  if (live.state === 'lost') return <Mark tone="bad">Reconnecting</Mark>;
  if (live.state !== 'live') return <Mark tone="busy">Connecting</Mark>;
  return paused ? <Mark tone="warn">Paused</Mark> : <Mark tone="good">Live</Mark>;
}

function Header({ current }: { current: string }) {
  const session = useSession();
  const { live, recording, source } = session;
  const names = [...new Set([...live.registries, source.title ?? ''])];
  return (
    <header class="top">
      <span class="brand">
        <img src={logo} alt="" width={22} height={22} />
        rootswap
      </span>
      {recording || names.length < 2 ? (
        <h1 class="clip">{source.title}</h1>
      ) : (
        <select
          aria-label="Registry"
          value={source.title}
          onChange={({ currentTarget }) => session.go({ registry: currentTarget.value, actor: '' })}
        >
          {names.map((name) => (
            <option key={name} value={name}>
              {name}
            </option>
          ))}
        </select>
      )}
      <nav aria-label="Views">
        {views.map(([view], index) => (
          <a
            href={session.href({ view })}
            aria-current={view === current && 'page'}
            title={`Key ${index + 1}`}
          >
            {view[0]!.toUpperCase() + view.slice(1)}
          </a>
        ))}
      </nav>
      <span role="status" aria-label="Connection">
        <LinkState />
      </span>
      <IconButton icon="theme" label="Switch between light and dark" onClick={toggleTheme} />
      {recording ? (
        !session.route.recording && (
          <IconButton icon="close" label="Close the recording" onClick={() => session.closeRecording()} />
        )
      ) : (
        <IconButton icon="leave" label="Sign out" onClick={() => session.signOut()} />
      )}
    </header>
  );
}

/** A damaged recording may hold anything, and must not take the other views with it. */
function Guarded({ View }: { View: ComponentType }) {
  const [error] = useErrorBoundary();
  return error ? <Empty title="This view cannot be drawn">{messageOf(error)}</Empty> : <View />;
}

/** As `Guarded`, for a part that can be left out. */
function Quiet({ View }: { View: ComponentType }) {
  const [error] = useErrorBoundary();
  return error ? null : <View />;
}

function NoticeList() {
  const { notices } = useSession();
  return (
    <div class="notices">
      {[...notices.shown].map((notice) => (
        <div key={notice} class={`notice ${notice.tone}`} role={notice.tone === 'busy' ? 'status' : 'alert'}>
          <Icon name={notice.tone} />
          <p>{notice.text}</p>
          {notice.tone !== 'busy' && (
            <IconButton icon="close" label="Dismiss" onClick={() => notices.dismiss(notice)} />
          )}
        </div>
      ))}
    </div>
  );
}

function OtherRegistries() {
  const session = useSession();
  const { live } = session;
  const others = live.troubles.filter(({ registry }) => registry !== live.title);
  if (session.recording || live.state !== 'live' || others.length === 0) return null;
  others.sort((a, b) => Number(b.tone === 'bad') - Number(a.tone === 'bad'));
  return (
    <nav class={`banner elsewhere ${others[0]!.tone}`} aria-label="Trouble in other registries">
      <Icon name={others[0]!.tone} />
      {others.map(({ registry, tone, headline }) => (
        <a key={registry} class={tone} href={session.href({ registry, actor: '' })}>
          In {registry}: {headline}
        </a>
      ))}
    </nav>
  );
}

/** Says why what is shown is not the present, or not all of it. */
function Caveats() {
  const session = useSession();
  const { live, recording, paused, feed } = session;
  const banner = (tone: Tone, text: string) => (
    <p class={`banner ${tone}`}>
      <Icon name={tone} /> {text}
    </p>
  );
  if (recording)
    return recording.lacks?.length
      ? banner('warn', `This recording is incomplete. ${recording.lacks.join(' ')}`)
      : null;
  return (
    <>
      {live.state === 'lost' && banner('bad', `${live.failure?.message} What you see may be out of date.`)}
      {paused && banner('warn', `Paused: this is how things stood at ${timeOf(feed.at, Date.now())}.`)}
    </>
  );
}

function NoRegistry() {
  const session = useSession();
  const { title, registries } = session.live;
  return (
    <Missing what={`registry ${title}`}>
      It does not exist yet, or this token may not see it.
      <span class="choices">
        {registries.map((registry) => (
          <a href={session.href({ registry, actor: '' })}>Open {registry}</a>
        ))}
      </span>
    </Missing>
  );
}

/** The overview's headline, for the other views: without it, a green "Live" is all that they say of the registry. */
function TroubleBanner() {
  const session = useSession();
  const [worst] = session.feed.summary && !session.stale ? faultsOf(session.feed) : [];
  if (!worst) return null;
  const [tone, headline, detail] = worst;
  return (
    <section class={`banner trouble ${tone}`} aria-label="Trouble">
      <Icon name={tone} />
      <span class="clip" title={detail}>
        <b>{headline}.</b> <span class="wordy">{detail}</span>
      </span>
      <a href={session.href({})}>See why</a>
    </section>
  );
}

function TrialBanner({ view }: { view: string }) {
  const session = useSession();
  const trial = runningTrial(session.feed);
  // The overview's summary says the same, and the canary view does unless it shows an earlier trial.
  const shown = view === 'canary' && [undefined, trial?.key].includes(session.route.push);
  if (!trial || shown || view === 'overview') return null;
  const [tone, headline, detail] = standingOf(trial);
  return (
    <p class={`banner ${tone}`}>
      <Icon name={tone} />
      <span class="clip">
        <b>{headline}.</b> {detail}
      </span>
      <a href={session.href({ view: 'canary' })}>Watch the trial</a>
    </p>
  );
}

const NoView = () => <Missing what={`view ${useSession().route.view}`} />;

function Shell() {
  const { live, recording, route, source, feed, paused } = useSession();
  const standby = !recording && !paused && live.standby;
  const [name, View] = views.find(([view]) => view === (route.view ?? 'overview')) ?? ['', NoView];
  useKeys();
  return (
    <div class="shell">
      <Header current={name} />
      {!standby && <Caveats />}
      {!standby && name !== 'overview' && <Quiet key={`${name} ${source.title}`} View={TroubleBanner} />}
      <OtherRegistries />
      {!standby && <TrialBanner view={name} />}
      <main class={standby ? 'standby' : name}>
        {standby ? (
          <Standby leader={standby.leader} />
        ) : !recording && live.missing ? (
          <NoRegistry />
        ) : feed.summary ? (
          <Guarded key={`${name} ${source.title}`} View={View} />
        ) : live.state === 'live' && !source.title ? (
          <Empty title="No registry yet">One appears when an agent connects or a folder is pushed.</Empty>
        ) : (
          <Empty title={recording ? 'Nothing was recorded yet' : 'Connecting…'} />
        )}
      </main>
      <Timeline />
      <ArrowHeads />
    </div>
  );
}

export function App() {
  const { live, recording, fetching, source } = useSession();
  document.title = `${source.title ? `${source.title} · ` : ''}rootswap inspector`;

  return (
    <>
      {recording || live.state !== 'signed-out' ? <Shell /> : !fetching && <SignIn />}
      <NoticeList />
    </>
  );
}
