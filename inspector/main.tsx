import { render } from 'preact';
import { App } from './app.js';
import { Session, SessionContext } from './session.js';

const session: Session = new Session(() =>
  render(
    <SessionContext.Provider value={{ session }}>
      <App />
    </SessionContext.Provider>,
    document.getElementById('app')!,
  ),
);
session.start();
