policies:
  patch:
    target: all
    vars:
      # With no fix for its release, a host fails to compile, so that the plan names it.
      fix: "{{ data.fixes[facts.os.family ~ '-' ~ facts.os.major] }}"
    resources:
      - type: package
        name: "{{ fix.package }}"
        version: "{{ fix.version }}"
        only_upgrade: true # a host without it, or with a later version, is left alone
        notify: users-of-the-library
      # With no `state`, a stopped service stays stopped. One that dies after its restart fails the step.
      - type: service
        for_each: "{{ data.restart }}"
        when: item.value
        name: "{{ item.key }}"
        tag: users-of-the-library
