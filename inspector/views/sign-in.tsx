import logo from '../logo.svg';
import { Icon } from '../parts/basics.js';
import { useSession } from '../session.js';

export function SignIn() {
  const session = useSession();
  const { live } = session;
  const submit = (event: SubmitEvent): void => {
    event.preventDefault();
    live.signIn(String(new FormData(event.currentTarget as HTMLFormElement).get('token')));
  };
  const open = (input: HTMLInputElement): void => {
    const [file] = input.files ?? [];
    if (file) void session.notices.follow(() => session.open(file, file.name)).then(() => (input.value = ''));
  };
  return (
    <main class="sign-in">
      <form class="panel" onSubmit={submit}>
        <h1 class="brand">
          <img src={logo} alt="" width={28} height={28} /> rootswap inspector
        </h1>
        <p class="dim">
          Paste a token, or the address that the orchestrator printed. To make a token, run{' '}
          <code>rootswap token create --role viewer</code>.
        </p>
        {live.failure && (
          <p class="banner bad" role="alert">
            <Icon name="bad" /> {live.failure.message}
          </p>
        )}
        <input
          name="token"
          type="password"
          aria-label="Token"
          placeholder="rs1.…"
          autocomplete="off"
          autofocus
          required
        />
        <button class="primary">Sign in</button>
        <label class="dim">
          Or open a recording
          <input type="file" accept=".json" onChange={({ currentTarget }) => open(currentTarget)} />
        </label>
      </form>
    </main>
  );
}
