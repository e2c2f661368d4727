import type { Service, Stack, Task } from "@baton/api/client";
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { Promote, AbortOrRollBack } from "../actions/releases.tsx";
import { Lifecycle } from "../actions/lifecycle.tsx";
import { Scale } from "../actions/scale.tsx";
import { TrafficCharts } from "../charts/traffic-charts.tsx";
import { linkTo } from "../data/route.ts";
import { usePoll } from "../data/use-poll.ts";
import { Heading } from "../parts/heading.tsx";
import { Loaded } from "../parts/loaded.tsx";
import { Logs } from "../parts/logs.tsx";
import { Choice, Panel } from "../parts/panel.tsx";
import { addressesOf, imagesOf, replicasOf } from "../parts/service-table.tsx";
import { HealthBadge } from "../parts/state.tsx";
import { TaskOutput } from "../timeline/task-details.tsx";
import { Timeline } from "../timeline/timeline.tsx";
import { Usage } from "../parts/usage.tsx";
import { Runs } from "../parts/runs.tsx";

const spans: [number, string][] = [
  [5, "5 min"],
  [15, "15 min"],
  [60, "1 h"],
];

function Why({ service: { name, health } }: { service: Service }): JSX.Element | null {
  const why = usePoll(health.label, 1000, (client) => client.why(name)).value;
  if (!why) return null;
  return (
    <div class="why">
      <p role="status">{why.summary}</p>
      {why.reasons.map((reason) => (
        <p key={reason} class="muted">
          {reason}
        </p>
      ))}
      {why.failure && <TaskOutput task={why.failure} />}
    </div>
  );
}

interface Props {
  stack: Stack;
  service: Service;
  mayChange: boolean;
  isLive: boolean;
}

export function ServicePage({ stack, service, mayChange, isLive }: Props): JSX.Element {
  const { name, canary } = service;
  const [minutes, setMinutes] = useState(5);
  const [showsHour, setShowsHour] = useState(false);
  const tasks = usePoll<Task[]>("", 500, (client, watch) => client.serviceTasks(name, { history: true }, watch));
  const traffic = usePoll(`${minutes}`, 2500, async (client) => {
    const answer = await client.traffic(name, { minutes });
    // Tasks' times are on the store's clock, which this device's need not match.
    return { ...answer, clockOffset: Date.parse(answer.now) - performance.now() };
  });
  const both = tasks.value &&
    traffic.value && {
      tasks: tasks.value.filter(({ slot }) => slot !== "run"),
      clockOffset: traffic.value.clockOffset,
    };

  const facts = (
    <>
      <a href={linkTo("stacks", stack.name)}>
        {stack.name}, release {service.release}
      </a>
      <span>{replicasOf(service)}</span>
      {canary && <span>canary at {canary.percent}%</span>}
      {service.maintenanceSince && <span>in maintenance</span>}
      <code>{imagesOf(service)}</code>
      {addressesOf(service).map((address) => (
        <span key={address}>{address}</span>
      ))}
    </>
  );
  const views: [boolean, string][] = [
    [false, "Latest change"],
    [true, "1 h"],
  ];
  return (
    <>
      <Heading title={name} badge={<HealthBadge health={service.health} />} facts={facts}>
        {mayChange && (
          <>
            <Promote service={service} />
            <Scale service={service} />
            <Lifecycle stack={stack.name} services={[service]} />
            <AbortOrRollBack stack={stack} />
          </>
        )}
      </Heading>
      <Runs service={service} />
      <Panel
        title="Rollout"
        tools={<Choice label="Time shown" options={views} value={showsHour} onChoose={setShowsHour} />}
      >
        <Loaded loadable={{ value: both, failure: tasks.failure ?? traffic.failure }}>
          {(value) => (
            <Timeline
              {...value}
              release={service.release}
              showsHour={showsHour}
              isLive={isLive && service.health.level !== "unknown"}
            />
          )}
        </Loaded>
        <Why service={service} />
      </Panel>
      <Panel
        title="Traffic"
        tools={<Choice label="Time shown" options={spans} value={minutes} onChoose={setMinutes} />}
      >
        <Loaded loadable={traffic}>{(value) => <TrafficCharts traffic={value} />}</Loaded>
      </Panel>
      <Usage service={name} />
      <Logs service={name} />
    </>
  );
}
