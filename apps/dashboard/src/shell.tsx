import type { Service, Stack } from "@baton/api/client";
import type { JSX } from "preact";
import { Actions } from "./actions/action.tsx";
import { linkTo, type Route, useRoute } from "./data/route.ts";
import { useSession } from "./data/session.ts";
import { usePoll } from "./data/use-poll.ts";
import { shortName } from "./format.ts";
import { Overview } from "./pages/overview.tsx";
import { ServicePage } from "./pages/service.tsx";
import { StackPage } from "./pages/stack.tsx";
import { Heading } from "./parts/heading.tsx";
import { Empty, Loaded } from "./parts/loaded.tsx";
import { HealthDot } from "./parts/state.tsx";

interface Cluster {
  stacks: Stack[];
  services: Service[];
}

function Menu({ stacks, services, route }: Cluster & { route: Route }): JSX.Element {
  const here = route.page === "overview" ? "#/" : linkTo(route.page, route.name);
  const link = (href: string): { href: string; "aria-current"?: "page" } => ({
    href,
    "aria-current": href === here ? "page" : undefined,
  });
  return (
    <nav aria-label="Stacks and services">
      <a {...link("#/")}>Overview</a>
      {stacks.map(({ name }) => (
        <div key={name}>
          <a class="stack" {...link(linkTo("stacks", name))}>
            {name}
          </a>
          {services
            .filter(({ stack }) => stack === name)
            .map((service) => (
              <a key={service.name} {...link(linkTo("services", service.name))}>
                <HealthDot health={service.health} />
                <span class="grow">{shortName(service)}</span>
                <small>
                  {service.stale ? "?" : service.replicas.ready + service.replicas.completed}/{service.replicas.wanted}
                </small>
              </a>
            ))}
        </div>
      ))}
    </nav>
  );
}

interface PageProps extends Cluster {
  route: Route;
  role: string | undefined;
  isLive: boolean;
}

function Page({ stacks, services, route, role, isLive }: PageProps): JSX.Element {
  if (route.page === "overview") {
    return <Overview stacks={stacks} services={services} showsNodes={role === "admin" || role === "read"} />;
  }
  const mayChange = role === "admin" || role === "deploy";
  const service = route.page === "services" ? services.find(({ name }) => name === route.name) : undefined;
  const stack = stacks.find(({ name }) => name === (route.page === "stacks" ? route.name : service?.stack));
  if (!stack) {
    return (
      <>
        <Heading title={route.name} />
        <Empty>
          There is no such {route.page.slice(0, -1)}. It may have been removed. <a href="#/">See what is deployed.</a>
        </Empty>
      </>
    );
  }
  if (service) {
    return <ServicePage key={service.name} stack={stack} service={service} mayChange={mayChange} isLive={isLive} />;
  }
  const own = services.filter((each) => each.stack === stack.name);
  return <StackPage key={stack.name} stack={stack} services={own} mayChange={mayChange} />;
}

export function Shell(): JSX.Element {
  const session = useSession();
  const route = useRoute();
  const me = usePoll("", Infinity, (client) => client.whoami()).value;
  const stacks = usePoll<Stack[]>("", 1000, (client, watch) => client.stacks(watch));
  const services = usePoll<Service[]>("", 1000, (client, watch) => client.services({}, watch));
  const value = stacks.value && services.value && { stacks: stacks.value, services: services.value };
  const failure = stacks.failure ?? services.failure;
  return (
    <div class={failure ? "shell stale" : "shell"}>
      <aside>
        <a class="brand" href="#/">
          <img src="assets/icon.svg" alt="" /> Baton
        </a>
        {value && <Menu {...value} route={route} />}
        <div class="account">
          <small class="grow">{me && (me.name === me.role ? me.name : `${me.name} (${me.role})`)}</small>
          <button class="quiet" onClick={() => session.signOut()}>
            Sign out
          </button>
        </div>
      </aside>
      <main>
        {failure?.kind === "outage" && (
          <p class="notice bad outage" role="alert">
            <strong>{failure.title}</strong> {failure.detail} Containers keep running.{" "}
            {value ? "This page shows what it last saw, and keeps trying." : "This page keeps trying."}
          </p>
        )}
        <Actions>
          <Loaded loadable={{ value, failure }}>
            {(cluster) => <Page {...cluster} route={route} role={me?.role} isLive={!failure} />}
          </Loaded>
        </Actions>
      </main>
    </div>
  );
}
